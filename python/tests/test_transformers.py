from typing import Any

import peft
import pytest
import torch
import transformers
import unloop
from conftest import PROMPTS, ROOT, TINY
from unloop.testing import check_model

SIZES = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}
LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
KINDS: dict[str, dict[str, Any]] = {
    "mixtral": {"num_local_experts": 4},
    "gemma2": {"sliding_window": 6, "head_dim": 8},
    "qwen3_next": LINEAR
    | {"layer_types": ["linear_attention", "full_attention"], "head_dim": 8, "mlp_only_layers": [0, 1]},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {"state_size": 4},
    "bloom": {},
    "rwkv": {},
}
REWINDING = ["placebo:0.15:length=7", "greedy"]


@pytest.fixture(scope="module")
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(TINY)


def random_model(kind: str) -> Any:
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **SIZES | KINDS[kind])
    )
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def greedy(model: Any, tokens: list[int], count: int) -> list[int]:
    written = model.generate(torch.tensor([tokens]), max_new_tokens=count, min_new_tokens=count, do_sample=False)
    return written[0, len(tokens) :].tolist()


def assert_writes_as_generate(given: Any, model: Any, tokenizer: Any = None) -> None:
    for text in unloop.generate(given, PROMPTS, "greedy", max_tokens=24, eos="ban", tokenizer=tokenizer):
        assert text.tokens == greedy(model.eval(), text.record["prompt_tokens"], 24)


@pytest.mark.parametrize("kind", KINDS)
def test_no_rewind_fork_or_batch_changes_the_logits(kind: str, tokenizer: Any) -> None:
    model = random_model(kind)
    check_model(model, tokenizer)
    assert model.training, "its mode is put back"
    assert_writes_as_generate(model, model, tokenizer)


@pytest.mark.parametrize(("kind", "most_rereading"), [("mixtral", 1.3), ("gemma2", 1.3), ("qwen3_next", 3.5)])
def test_a_rewind_does_not_read_the_text_again(kind: str, most_rereading: float, tokenizer: Any) -> None:
    model, read = random_model(kind), []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: read.append(inputs[0].numel()))
    texts = unloop.generate(model, PROMPTS, REWINDING, max_tokens=200, eos="ban", tokenizer=tokenizer)
    assert sum(len(text.rewinds) for text in texts) > 40
    assert sum(read) < most_rereading * sum(text.drawn for text in texts)


@pytest.mark.parametrize("chain", [REWINDING, ["contrastive:3"], ["smc:4:alpha=2"]])
def test_it_writes_what_our_own_back_end_does(chain: list[str]) -> None:
    folder = ROOT / "tests/models/gemma3"
    ours, theirs = (
        unloop.generate(name, PROMPTS, chain, max_tokens=30, precision="f32", chat=True)
        for name in (folder, f"transformers:{folder}")
    )
    assert ours == theirs


def test_an_adapter_is_applied_from_memory_and_from_its_folder(capsys: pytest.CaptureFixture[str]) -> None:
    transformers.AutoModelForCausalLM.from_pretrained(TINY, dtype=torch.float32).save_pretrained("base")
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained("base")
    base = transformers.AutoModelForCausalLM.from_pretrained("base")
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_dropout=0.5))
    model.save_pretrained("adapter")
    check_model(model)
    assert_writes_as_generate("transformers:adapter", model)
    with pytest.raises(ValueError, match="it has an adapter.*`transformers:`"):
        unloop.generate("adapter", "a")

    experiment = {"model": model, "max_tokens": 8, "prompts": PROMPTS, "arm": [{"name": "a"}]}
    adapted = unloop.run(experiment).texts.text.tolist()
    unloop.run(experiment)
    assert "4 reused" in capsys.readouterr().err
    with model.disable_adapter():
        assert unloop.run(experiment).texts.text.tolist() != adapted


def test_a_run_notices_a_steering_hook(tokenizer: Any, capsys: pytest.CaptureFixture[str]) -> None:
    model, vector = random_model("gemma2"), torch.ones(32)
    arms = [{"name": "a", "strategies": ["contrastive:2"]}]

    def is_reused() -> bool:
        unloop.run({"model": model, "max_tokens": 2, "prompts": ["a"], "arm": arms}, tokenizer=tokenizer)
        return "1 reused" in capsys.readouterr().err

    assert [is_reused(), is_reused()] == [False, True]
    model.model.norm.register_forward_hook(lambda _, __, output: output + vector)
    assert [is_reused(), is_reused()] == [False, True]
    vector *= 2
    assert not is_reused()
