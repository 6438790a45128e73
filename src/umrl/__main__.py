from umrl.cli import main

raise SystemExit(main())
