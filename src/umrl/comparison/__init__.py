"""`compare`: methods x seeds on one test, as jobs that run here or on a Ray cluster."""
