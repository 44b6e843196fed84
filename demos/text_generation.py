"""Continue a prompt with a pretrained GPT-2 from Hugging Face, a token at a time.

It uses no PyTorch. The first run downloads the default model, about 350 MB.
"""

import json
import time

import common
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn

DEFAULT_MODEL = "distilbert/distilgpt2"
DEFAULT_PROMPT = "The lighthouse keeper opened the door and"
MAX_PLOTTED = 60


class Dense(nn.Module):
    """Like `nn.Linear`, but the weight is [inputs, outputs], as in GPT-2's files."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(0.02 * wt.randn(inputs, outputs))
        self.bias = nn.Parameter(wt.zeros(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class Block(nn.Module):
    """The names of its parts are those in the published weights."""

    def __init__(self, config):
        super().__init__()
        width, epsilon = config["n_embd"], config["layer_norm_epsilon"]
        inner = config.get("n_inner") or 4 * width
        self.heads = config["n_head"]
        self.ln_1, self.ln_2 = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self.attn = nn.ModuleDict(
            {"c_attn": Dense(width, 3 * width), "c_proj": Dense(width, width)}
        )
        self.mlp = nn.ModuleDict({"c_fc": Dense(width, inner), "c_proj": Dense(inner, width)})

    def forward(self, x, positions, visible, keys, values):
        projected = self.attn.c_attn(self.ln_1(x)).reshape(len(x), 3, self.heads, -1)
        query, key, value = projected.permute(1, 2, 0, 3)
        keys.index_copy_(1, positions, key)
        values.index_copy_(1, positions, value)
        mixed = F.scaled_dot_product_attention(query, keys, values, visible)
        x = x + self.attn.c_proj(mixed.transpose(0, 1).reshape(x.shape))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config["vocab_size"], config["n_embd"])
        self.wpe = nn.Embedding(config["n_positions"], config["n_embd"])
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])

    def new_cache(self, length):
        """Each block's keys and values, with room for `length` tokens.

        The shapes never change as it fills, so one compiled step serves every position.
        """
        heads, dtype = self.config["n_head"], self.wte.weight.dtype
        shape = (heads, length, self.config["n_embd"] // heads)
        return [(wt.zeros(shape, dtype=dtype), wt.zeros(shape, dtype=dtype)) for _ in self.h]

    def forward(self, tokens, positions, cache):
        """Add the tokens to the cache, and return the logits of the one after them."""
        x = self.wte(tokens) + self.wpe(positions)
        visible = wt.arange(cache[0][0].shape[1]) <= positions[:, None]
        for block, (keys, values) in zip(self.h, cache, strict=True):
            x = block(x, positions, visible, keys, values)
        return F.linear(self.ln_f(x[-1]), self.wte.weight)


def load(name, dtype=wt.float32):
    """Return the model and the tokenizer of a GPT-2 that is a folder or a name on the Hub."""
    from tokenizers import Tokenizer

    config = json.loads(common.fetch(name, "config.json").read_text(encoding="utf-8"))
    if (config.get("model_type"), config.get("activation_function")) != ("gpt2", "gelu_new"):
        raise common.InputError(f"{name} is not a GPT-2, the only kind this demo builds")
    model = GPT2(config).to(dtype).eval()
    try:
        saved = wt.load(common.fetch(name, "model.safetensors"), dtype=dtype)
        weights = {key.removeprefix("transformer."): tensor for key, tensor in saved.items()}
        # The file also holds each block's causal mask, which is made anew here.
        model.load_state_dict({key: weights[key] for key in model.state_dict() if key in weights})
    except ValueError as problem:
        raise common.InputError(problem) from None
    return model, Tokenizer.from_file(str(common.fetch(name, "tokenizer.json")))


def decoding_step(model, cache, temperature=0.0):
    """A function of tokens and their positions, that picks the next and gives its probability."""

    @wt.no_grad()
    def step(tokens, positions):
        logits = model(tokens, positions, cache)
        if temperature:
            token = wt.multinomial((logits / temperature).softmax(0), 1)
        else:
            token = logits.argmax(0, keepdim=True)
        return token, logits.softmax(0).index_select(0, token)

    return step


def generate(model, prompt, count, temperature=0.0, compiled=True):
    """Yield up to `count` tokens that follow the prompt's, each with its probability."""
    step = decoding_step(model, model.new_cache(len(prompt) + count), temperature)
    token, probability = step(wt.tensor(prompt), wt.arange(len(prompt)))
    step = wt.compile(step) if compiled else step
    for made in range(count):
        if made:
            token, probability = step(token, wt.tensor([len(prompt) + made - 1]))
        if (chosen := token.item()) == model.config.get("eos_token_id"):
            return
        yield chosen, probability.item()


def plot(words, probabilities, path):
    figure, [axes] = common.new_figure(1, size=(3.0 + len(words) / 6, 3.8))
    axes.bar(range(len(words)), probabilities)
    axes.set_xticks(range(len(words)), map(ascii, words), rotation=90, parse_math=False)
    axes.set(ylabel="probability of the chosen token", ylim=(0, 1))
    common.save_figure(figure, path)


def main(argv=None):
    parser = common.new_parser(__doc__, plot="text_generation.png")
    add = parser.add_argument
    add("prompt", nargs="?", default=DEFAULT_PROMPT, help="the text to continue")
    add("--tokens", type=common.at_least(1), default=30, help="most tokens to add (default: 30)")
    add(
        "--temperature",
        type=common.at_least(0, float),
        default=0.8,
        help="0 always takes the likeliest token (default: 0.8)",
    )
    add("--model", default=DEFAULT_MODEL, help=f"a Hub name or a folder (default: {DEFAULT_MODEL})")
    add("--half", action="store_true", help="keep the weights and the cache in float16")
    add("--eager", action="store_true", help="do not compile the decoding step")
    args = parser.parse_args(argv)
    if not args.prompt:
        parser.error("the prompt is empty")

    print(f"Adapter: {wt.adapter_info()}")
    model, tokenizer = load(args.model, wt.float16 if args.half else wt.float32)
    prompt, limit = tokenizer.encode(args.prompt).ids, model.config["n_positions"]
    if len(prompt) + args.tokens > limit:
        raise common.InputError(
            f"the prompt's {len(prompt)} tokens and {args.tokens} more pass the model's {limit}"
        )
    wt.manual_seed(args.seed)
    started = time.monotonic()
    steps = generate(model, prompt, args.tokens, args.temperature, not args.eager)
    made = list(common.progress(steps, total=args.tokens, unit="token"))
    print(tokenizer.decode(prompt + [token for token, _ in made]))
    print(f"Generated {len(made)} token(s) in {time.monotonic() - started:.1f} s")
    shown = made[:MAX_PLOTTED]
    plot([tokenizer.decode([token]) for token, _ in shown], [p for _, p in shown], args.plot)


if __name__ == "__main__":
    common.run(main)
