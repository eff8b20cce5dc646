"""Decoders and training steps of `transformers`, unedited."""

import copy
import runpy

import numpy as np
import pytest
from support import ROOT, assert_close, needs

from bufplan.runtime import BufplanError, jit

transformers, torch = needs("text", "transformers"), needs("text", "torch")
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "generate_text.py"))
SMALL = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}


def model_of(kind, dtype="float32", **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SMALL, initializer_range=0.2, **settings)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


@pytest.mark.parametrize(
    ("kind", "dtype", "settings"),
    [
        ("qwen3", "float32", {"num_hidden_layers": 4, **GROUPED}),
        ("gpt_neox", "bfloat16", {"num_hidden_layers": 1}),
        ("mixtral", "float32", {"num_hidden_layers": 1, "num_local_experts": 4, **GROUPED}),
    ],
)
def test_a_decoder_gives_the_logits_of_transformers(kind, dtype, settings, capfd):
    """The cache is no multiple of a block, so the last one overlaps."""
    model, tokens = model_of(kind, dtype, **settings).eval(), torch.randint(96, (1, 70))
    expected, step = model(tokens).logits.detach().float().numpy(), jit(EXAMPLE["export"](model, 70))

    def logits(start, stop):
        return step(input_ids=tokens[:, start:stop], cache_position=torch.arange(start, stop)).astype(np.float32)

    for _ in range(2):
        for start, stop in ((0, 31), (31, 32), (32, 33), (33, 69), (69, 70)):
            assert_close(logits(start, stop), expected[:, start:stop], 1e-4 if dtype == "float32" else 0.03)
        before = copy.deepcopy(step.state)
        for wrong, positions in (([[1, 2]], [69, 70]), ([[1, 96]], [3, 4])):
            with pytest.raises(BufplanError, match="out of range|smaller than"):
                step(input_ids=np.array(wrong), cache_position=np.array(positions))
        np.testing.assert_equal(step.state, before)
        step.reset()
    assert step.last_call.allocations == 1 and "remark" not in capfd.readouterr().err


def test_a_step_reads_only_the_filled_part_of_the_cache():
    model, tokens = model_of("llama", num_hidden_layers=1, **GROUPED).eval(), torch.randint(96, (1, 5))
    step = jit(EXAMPLE["export"](model, 2048))
    for cache in (step.state["key_cache_0"], step.state["value_cache_0"]):
        cache[:, :, 32:] = np.nan
    assert_close(step(input_ids=tokens, cache_position=torch.arange(5)), model(tokens).logits.detach().numpy())


def test_the_example_generates_what_transformers_does(capfd):
    name, prompt = "distilbert/distilgpt2", "Once the compiler had finished,"
    tokens = EXAMPLE["generate"](prompt, 32, name)
    printed = capfd.readouterr()
    assert "tokens/s" in printed.out and "remark" not in printed.err
    given = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    assert tokens == model.generate(**given, max_new_tokens=32, do_sample=False)[0, -32:].tolist()


def gpt2(dropout):
    torch._dynamo.reset()
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)
    model = model_of("gpt2", num_hidden_layers=1, bos_token_id=0, eos_token_id=0, **drops).train()
    return model, torch.compile(model, backend="bufplan"), torch.randint(96, (2, 48))


@pytest.mark.filterwarnings("error:bufplan cannot")
def test_gradients_are_pytorchs():
    model, compiled, tokens = gpt2(0)
    got, expected = (torch.autograd.grad(f(tokens, labels=tokens).loss, model.parameters()) for f in (compiled, model))
    torch.testing.assert_close(got, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.filterwarnings("error:bufplan cannot")
def test_with_dropout_the_loss_falls_and_follows_the_seed():
    model, compiled, tokens = gpt2(0.1)
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), []
    for _ in range(30):
        optimizer.zero_grad()
        losses.append(compiled(tokens, labels=tokens).loss)
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    first, other, again = ((torch.manual_seed(seed), compiled(tokens, labels=tokens).loss)[1] for seed in (1, 2, 1))
    assert first == again != other


@pytest.mark.filterwarnings("error:bufplan cannot")
def test_the_backward_pass_drops_what_the_forward_one_has():
    x = torch.ones(999, requires_grad=True)
    y = torch.compile(lambda x: torch.nn.functional.dropout(x, 0.5), backend="bufplan")(x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y.detach())


@pytest.mark.filterwarnings("error:bufplan cannot")
@pytest.mark.parametrize("is_causal", [False, True])
def test_the_gradients_of_fused_attention(is_causal):
    def attend(*parts):
        mask = None if is_causal else torch.arange(7) < torch.arange(5)[:, None]  # The first query sees nothing.
        return torch.nn.functional.scaled_dot_product_attention(*parts, mask, is_causal=is_causal, enable_gqa=True)

    parts = [torch.randn(2, heads, rows, 8, requires_grad=True) for heads, rows in ((4, 5), (2, 7), (2, 7))]
    got, expected = (
        torch.autograd.grad(f(*parts).sin().sum(), parts) for f in (torch.compile(attend, backend="bufplan"), attend)
    )
    torch.testing.assert_close(got, expected)


@pytest.mark.filterwarnings("error:bufplan cannot")
@pytest.mark.parametrize(
    ("shape", "reduction", "has_weights"), [((6, 5), "mean", True), ((2, 5, 3, 4), "none", True), ((5,), "sum", False)]
)
def test_the_gradients_of_a_cross_entropy(shape, reduction, has_weights):
    def loss(x):
        return torch.nn.functional.cross_entropy(x * 2, labels, weights, ignore_index=1, reduction=reduction)

    x, weights = torch.randn(shape, requires_grad=True), torch.rand(5) if has_weights else None
    labels = torch.randint(5, shape[:1] + shape[2:]) if x.ndim > 1 else torch.tensor(3)
    got, expected = (
        (y := f(x), torch.autograd.grad(y.sin().sum(), x)) for f in (torch.compile(loss, backend="bufplan"), loss)
    )
    torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_loss_never_has_its_logits_whole(is_dynamic):
    class Head(torch.nn.Linear):
        def forward(self, x, labels):
            return torch.nn.functional.cross_entropy(super().forward(x), labels)

    head, x, labels = Head(16, 1000), torch.randn(512, 16), torch.randint(1000, (512,))
    sizes = [{0: torch.export.Dim("rows")}] * 2 if is_dynamic else None
    main = jit(torch.export.export(head, (x, labels), dynamic_shapes=sizes))
    np.testing.assert_allclose(main(x.numpy(), labels.numpy()), head(x, labels).item(), rtol=1e-5)
    assert main.last_call.peak_bytes < 512 * 1000 * 4 / 8
    with pytest.raises(BufplanError, match="index must be smaller"):
        main(x.numpy(), np.full(512, 1000))
