"""Stands in for vLLM's scheduler, model runner and sampler, whose kernels the official wheel has only for GPUs.

A transformers model gives the logits. Checking a request, stopping it and detokenizing are left to vLLM's own code.
"""

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
import torch
import transformers
from vllm.config import ModelConfig, VllmConfig
from vllm.inputs import EngineInput
from vllm.outputs import RequestOutput
from vllm.sampling_params import SamplingParams
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.engine import EngineCoreOutput
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.outputs import LogprobsLists
from vllm.v1.request import Request
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder
from vllm.v1.worker.cpu.logits_processors import MAX_NUM_LOGIT_BIAS_TOKENS

# Tokens in successive events. vLLM sends several at once when it speculates, or when its front end falls behind.
EVENT_SIZES = (1, 1, 3, 1, 2)
# Refused, since ignoring one would let a test pass for the wrong reason.
UNSUPPORTED = (
    "allowed_token_ids",
    "bad_words",
    "logprob_token_ids",
    "min_tokens",
    "prompt_logprobs",
    "structured_outputs",
)
NEUTRAL = SamplingParams()


def process(raw: torch.Tensor, request: Request) -> torch.Tensor:
    """The logits that a token is drawn from. The steps are in the order of vLLM's sampler."""
    params = request.sampling_params
    logits = raw.clone()
    for token, bias in (params.logit_bias or {}).items():
        logits[token] += bias
    # The repetition penalty counts the prompt, and the other two do not.
    seen = list(set(request.all_token_ids))
    logits[seen] *= params.repetition_penalty ** -logits[seen].sign()
    counts = torch.tensor(list(request.output_token_ids), dtype=torch.long).bincount(minlength=len(logits))
    logits -= params.frequency_penalty * counts + params.presence_penalty * (counts > 0)
    logits /= params.temperature or 1.0
    logits[(logits - logits.max()).exp() < params.min_p] = -torch.inf
    top_k = torch.tensor([params.top_k]) if 0 < params.top_k < len(logits) else None
    top_p = torch.tensor([params.top_p]) if params.top_p < 1 else None
    return apply_top_k_top_p_pytorch(logits[None], top_k, top_p)[0]


class Config(VllmConfig):
    """vLLM's default settings, without the step that fits them to hardware which this engine does not use."""

    def __post_init__(self) -> None:
        pass


class Engine:
    """As much of vLLM's `EngineClient` as the routes in vllm_mock.py use."""

    errored = False

    def __init__(self, config: ModelConfig) -> None:
        self.model_config = config
        self.vllm_config = Config(model_config=config)
        self.input_processor = InputProcessor(self.vllm_config)
        self.renderer = self.input_processor.renderer
        torch.set_num_threads(1)
        transformers.logging.disable_progress_bar()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(config.model, dtype=torch.float32)

    def check_admission(self, n: int) -> None:
        if n != 1:
            raise NotImplementedError("the stand-in engine has no n above 1")

    async def check_health(self) -> None:
        pass

    @torch.inference_mode()
    def step(self, request: Request, seed: int) -> tuple[list[int], list[float], int]:
        """The next token followed by the likeliest ones, their logprobs, and the next token's rank."""
        params = request.sampling_params
        raw = self.model(torch.tensor([list(request.all_token_ids)]), use_cache=False).logits[0, -1]
        logits = process(raw, request)
        # As in vLLM, the noise depends on the seed and the position alone: asking again repeats the draw.
        noise = np.random.default_rng([seed % 2**64, request.num_tokens]).gumbel(size=len(logits))
        token = int((logits + torch.from_numpy(noise) if params.temperature else logits).argmax())
        logprobs = (raw if self.model_config.logprobs_mode == "raw_logprobs" else logits).log_softmax(0)
        count = len(logits) if params.logprobs == -1 else params.logprobs or 0
        ids = [token, *logprobs.topk(count).indices.tolist()]
        return ids, logprobs[ids].tolist(), int((logprobs >= logprobs[token]).sum())

    async def generate(
        self, prompt: EngineInput, params: SamplingParams, request_id: str, **_: Any
    ) -> AsyncIterator[RequestOutput]:
        # As in vLLM, a stream has its status of 200 before this runs, so what fails here arrives as an event.
        admitted = self.input_processor.process_inputs(request_id, prompt, params, ("generate",))
        if unsupported := [name for name in UNSUPPORTED if getattr(params, name) != getattr(NEUTRAL, name)]:
            raise NotImplementedError(f"the stand-in engine has no {', '.join(unsupported)}")
        if len(params.logit_bias or {}) > MAX_NUM_LOGIT_BIAS_TOKENS:
            raise EngineDeadError  # vLLM checks this only in its worker, where an exception is fatal.
        self.input_processor.assign_request_id(admitted)
        outputs = OutputProcessor(self.renderer.tokenizer, collect_stats=False)
        outputs.add_request(admitted, prompt.get("prompt"))
        # vLLM sends these to another process, and only decoding makes the model's further EOS ids take effect.
        admitted.sampling_params = MsgpackDecoder(SamplingParams).decode(MsgpackEncoder().encode(admitted.params))
        request = Request.from_engine_core_request(admitted, None)
        seed = secrets.randbits(64) if params.seed is None else params.seed

        sizes = itertools.cycle(EVENT_SIZES)
        while outputs.has_unfinished_requests():
            rows = []
            for _ in range(next(sizes)):
                await asyncio.sleep(0)  # Lets other requests run, and a disconnection cancel this one.
                rows.append(self.step(request, seed))
                request.append_output_token_ids(rows[-1][0][0])
                if check_stop(request, self.model_config.max_model_len):
                    break
            ids, logprobs, ranks = map(np.array, zip(*rows, strict=True))
            event = EngineCoreOutput(
                request_id=request.request_id,
                new_token_ids=ids[:, 0].tolist(),
                finish_reason=request.get_finished_reason(),
                stop_reason=request.stop_reason,
            )
            packed = LogprobsLists(ids, logprobs, ranks, [0, len(rows)])
            for output in outputs.process_outputs([event], packed_logprobs=packed).request_outputs:
                yield output
