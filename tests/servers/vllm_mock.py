"""A vLLM server on loopback for the tests: vLLM's own HTTP front end, over the stand-in engine of vllm_engine.py.

Run it with the Python that tests/servers/install-vllm sets up. It differs from `vllm serve` on purpose in two ways,
so that a careless client fails: its sampling defaults are far from neutral, and it refuses unknown fields.
"""

import argparse
import os
import sys

# vLLM reads these as it is imported.
os.environ.update(
    HF_HUB_OFFLINE="1", VLLM_CACHE_ROOT=f"{sys.prefix}/cache", VLLM_NO_USAGE_STATS="1", VLLM_TARGET_DEVICE="cpu"
)
os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from vllm.config import ModelConfig
from vllm.entrypoints.openai.completion import api_router as completions
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion
from vllm.entrypoints.openai.models import api_router as models
from vllm.entrypoints.openai.models.protocol import BaseModelPath
from vllm.entrypoints.openai.models.serving import OpenAIServingModels
from vllm.entrypoints.serve.exception_handling.register import init_exception_handler
from vllm.entrypoints.serve.instrumentator import basic, health
from vllm.entrypoints.serve.middleware.authenticate import AuthenticationMiddleware
from vllm.entrypoints.serve.tokenize import api_router as tokenize
from vllm.entrypoints.serve.tokenize.protocol import TokenizeCompletionRequest
from vllm.entrypoints.serve.tokenize.serving import ServingTokenization
from vllm.renderers.online_renderer import OnlineRenderer
from vllm_engine import Engine

# As if from the model's generation_config.json: each applies when a request leaves it out.
DEFAULTS = {
    "temperature": 0.3,
    "top_k": 2,
    "top_p": 0.5,
    "min_p": 0.2,
    "repetition_penalty": 1.7,
    "presence_penalty": 0.9,
    "frequency_penalty": 0.6,
}
BODIES = {"/v1/completions": CompletionRequest, "/tokenize": TokenizeCompletionRequest}


async def refuse_unknown_fields(request: Request) -> None:
    """vLLM ignores them, which would hide a misspelt setting."""
    if body := BODIES.get(request.url.path):
        try:
            body.model_validate(await request.json(), extra="forbid")
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error


def application(args: argparse.Namespace) -> FastAPI:
    config = ModelConfig(
        model=args.model,
        dtype="float32",
        max_model_len=args.max_model_len,
        max_logprobs=args.max_logprobs,
        logprobs_mode=args.logprobs_mode,
        override_generation_config=DEFAULTS,
    )
    engine = Engine(config)
    served = OpenAIServingModels(engine, [BaseModelPath(name=args.model, model_path=args.model)])
    renderer = OnlineRenderer(config, engine.renderer, request_logger=None)

    app = FastAPI(openapi_url=None, dependencies=[Depends(refuse_unknown_fields)])
    app.state.args = args
    app.state.engine_client = engine
    app.state.openai_serving_models = served
    app.state.serving_tokenization = ServingTokenization(served, renderer)
    app.state.openai_serving_completion = OpenAIServingCompletion(
        engine, served, online_renderer=renderer, request_logger=None
    )
    for routes in (basic, completions, health, models, tokenize):
        app.include_router(routes.router)
    init_exception_handler(app)
    if args.api_key:
        app.add_middleware(AuthenticationMiddleware, tokens=[args.api_key])
    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a transformers folder, served under this name")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--port", type=int)
    action.add_argument("--check", action="store_true", help="load everything, then exit")
    parser.add_argument("--max-logprobs", type=int, default=20)
    parser.add_argument("--logprobs-mode", choices=["raw_logprobs", "processed_logprobs"], default="raw_logprobs")
    parser.add_argument("--api-key")
    parser.add_argument("--max-model-len", type=int)
    parser.set_defaults(log_error_stack=False)  # vLLM's error handlers read it.
    args = parser.parse_args()
    app = application(args)
    if not args.check:
        uvicorn.run(app, host="127.0.0.1", port=args.port, log_level="warning")


if __name__ == "__main__":
    main()
