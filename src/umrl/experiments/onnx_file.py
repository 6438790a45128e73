"""`export`: a policy as one ONNX file, which is checked against the live policy."""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from umrl.errors import UmrlError, describe, needs_extra
from umrl.experiments.policy import Policy, Result, load_result
from umrl.interfaces import Array
from umrl.rl.networks import Normalizer
from umrl.runs.files import write_bytes
from umrl.usercode import Code

OPSET = 21
CHECKS = 512
TOLERANCE = 1e-4  # of an actuator's range; rounding alone stays near 1e-6


def export(
    source: Policy | Result | str | Path, out: str | Path, code: Code = ()
) -> dict[str, Any]:
    """Write a policy, a result or the folder of one as ONNX, and return the file's description."""
    with needs_extra("onnx"):
        import onnxruntime
        from jax2onnx import to_onnx
    if (out := Path(out).expanduser()).suffix.lower() != ".onnx":
        raise UmrlError(f"{out} would not be known for ONNX; end its name in .onnx")
    source = load_result(source, code) if isinstance(source, str | Path) else source
    policy = source.policy if isinstance(source, Result) else source
    spec, (learner, state) = policy.spec, jax.device_put((policy.learner, policy.state))

    def act(obs: Array) -> Array:
        # What the observation does not decide becomes a constant: jax2onnx mistranslates indexing.
        with jax.ensure_compile_time_eval():
            choices = learner.act(state, obs[None], jnp.zeros((1, spec.action_size)), None)
        return spec.native(choices if spec.first_action is not None else spec.to_action(choices))[0]

    obs, options = _likely_observations(policy), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        traced = jaxpr_as_fun(jax.make_jaxpr(act)(np.zeros(spec.obs_size, np.float32)))
        names = {"input_names": ["observation"], "output_names": ["action"]}
        model = to_onnx(
            jax.vmap(lambda obs: traced(obs)[0]),
            [("batch", spec.obs_size)],
            opset=OPSET,
            **names,
        )
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        (exported,) = session.run(None, {"observation": obs})
    except Exception as error:
        raise UmrlError(
            f"this policy cannot be converted to ONNX ({describe(error)}); keep its act to common "
            "jax.numpy operations"
        ) from error
    description: dict[str, Any] = {
        "observation_names": spec.obs_names,
        "action_names": spec.action_names,
        "action_low": spec.action_low,
        "action_high": spec.action_high,
        "discrete": spec.first_action is not None,
        "control_period": spec.control_period,
    }
    for key, value in description.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    errors = np.abs(exported - policy(obs)).reshape(CHECKS, -1)
    wrong = (errors > TOLERANCE * np.subtract(spec.action_high, spec.action_low).max()).mean()
    if wrong > 0.01 * description["discrete"]:  # rounding may decide a near tie either way
        raise UmrlError(
            f"the ONNX file's actions are up to {errors.max():.2g} from the policy's, so it was "
            "not written; upgrade jax2onnx and onnxruntime"
        )
    write_bytes(out, model.SerializeToString())
    return description | {"out": str(out), "largest_error": float(errors.max())}


def _likely_observations(policy: Policy) -> np.ndarray:
    leaves = jax.tree.leaves(policy.learner, is_leaf=lambda x: isinstance(x, Normalizer))
    size = policy.spec.obs_size
    scales = (x for x in leaves if isinstance(x, Normalizer) and x.mean.shape == (size,))
    scale = next(scales, Normalizer.identity(size))
    return scale.mean + scale.std * np.random.default_rng(0).standard_normal((CHECKS, size), "f4")
