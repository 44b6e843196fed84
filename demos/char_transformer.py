"""Train a small transformer to predict the next character of a text, then sample from it.

With --checkpoint, the run saves itself as it goes, and resumes if the file exists.
To share each batch among processes:  mpiexec -n 2 python demos/char_transformer.py
"""

import hashlib
import os

import numpy as np

import common
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn

# The options that define a run, with their defaults. A checkpoint remembers them.
SETTINGS = {
    "steps": (400, "length of the run"),
    "batch": (16, "passages per step, over all processes"),
    "context": (32, "characters per passage"),
    "width": (64, "size of a character's vector"),
    "heads": (4, "attention heads"),
    "layers": (2, "transformer blocks"),
    "dropout": (0.0, "dropout probability"),
    "lr": (0.005, "initial learning rate"),
}


class Block(nn.Module):
    def __init__(self, width, heads, dropout):
        super().__init__()
        self.heads = heads
        self.queries_keys_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        batch, length, _ = x.shape
        parts = self.queries_keys_values(x).reshape(batch, length, 3, self.heads, -1)
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.dropout(self.merge(mixed.transpose(1, 2).reshape(x.shape)))
        return x + self.dropout(self.mlp(x))


class Transformer(nn.Module):
    def __init__(self, alphabet_size, context, width, heads, layers, dropout):
        super().__init__()
        self.characters = nn.Embedding(alphabet_size, width)
        self.positions = nn.Parameter(wt.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads, dropout) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, alphabet_size))

    def forward(self, tokens):
        return self.head(self.blocks(self.characters(tokens) + self.positions[: tokens.shape[1]]))


def train(model, tokens, args, saved, rank, ranks, identity):
    """Train up to the end or to --stop-after, and return the loss of every step so far."""
    optimizer = wt.optim.AdamW(model.parameters(), lr=args.lr)
    schedule = wt.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps, args.lr / 10)
    stateful = {"model": model, "optimizer": optimizer, "schedule": schedule}
    losses = []
    if saved:
        for name, part in stateful.items():
            part.load_state_dict(saved[name])
        wt.set_rng_state(saved["rng"])
        losses = saved["losses"]
    if ranks > 1:
        wt.distributed.broadcast_parameters(model)

    @wt.compile
    def compute_gradients():
        # Every rank draws the same batch and takes its own share of it.
        starts = wt.randint(0, len(tokens) - args.context, (args.batch, 1))[rank::ranks]
        passages = tokens[starts + wt.arange(args.context + 1)]
        loss = F.cross_entropy(model(passages[:, :-1]).flatten(0, 1), passages[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        return loss.detach()

    @wt.compile
    def update():
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()

    end = min(args.steps, args.stop_after or args.steps)
    steps = range(len(losses) + 1, end + 1)
    progress = common.progress(
        steps, initial=len(losses), total=args.steps, unit="step", disable=rank > 0
    )
    for step in progress:
        loss = compute_gradients()
        if ranks > 1:
            share = len(range(rank, args.batch, ranks))
            wt.distributed.average_gradients(model.parameters(), weight=share)
        update()
        losses.append(loss.item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)
        if args.checkpoint and rank == 0 and (step % args.save_every == 0 or step == end):
            state = {name: part.state_dict() for name, part in stateful.items()}
            state.update(identity, rng=wt.get_rng_state(), losses=losses)
            wt.save(state, args.checkpoint)
    return losses


def sample(model, prompt, count, context):
    """Return the tokens of `prompt` followed by `count` more."""
    model.eval()

    @wt.compile
    def next_token(window, last):
        with wt.no_grad():
            return wt.multinomial(model(window)[0].index_select(0, last).softmax(-1), 1)

    tokens = list(prompt)
    for _ in range(count):
        # Attention is causal, so padding on the right changes nothing and keeps one shape.
        recent = tokens[-context:]
        window = wt.tensor([recent + [0] * (context - len(recent))])
        tokens.append(next_token(window, wt.tensor([len(recent) - 1])).item())
    return tokens


def join_other_processes():
    """Return this process's rank and the number of ranks. MPI is needed only under mpiexec."""
    if not any(name in os.environ for name in ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")):
        return 0, 1
    wt.distributed.init()
    return wt.distributed.get_rank(), wt.distributed.get_world_size()


def new_parser():
    parser = common.new_parser(__doc__, plot="char_transformer.png")
    add, positive = parser.add_argument, common.at_least(1)
    add("text", nargs="?", help="a text file (default: Python's own help topics)")
    add("--encoding", help="the file's encoding (default: UTF-8, UTF-16 or UTF-32)")
    for name, (default, meaning) in SETTINGS.items():
        kind = positive if isinstance(default, int) else common.at_least(0, float)
        add(f"--{name}", type=kind, default=default, help=f"{meaning} (default: {default})")
    add("--checkpoint", type=common.output_path, help="file to save to, and to resume from")
    add("--save-every", type=positive, default=50, metavar="STEPS", help="default: 50")
    add("--stop-after", type=positive, metavar="STEP", help="pause the run after this step")
    add("--prompt", type=common.composed, default="", help="how the sample begins")
    add("--sample", type=common.at_least(0), default=200, help="characters to draw (default: 200)")
    return parser


def read_checkpoint(path):
    try:
        saved = wt.load(path)
    except ValueError as problem:
        raise common.InputError(problem) from None
    if not isinstance(saved, dict) or "text_digest" not in saved:
        raise common.InputError(f"{path} is not a checkpoint of this demo")
    return saved


def read_corpus(args):
    if args.text:
        return common.read_text(args.text, args.encoding)
    from pydoc_data.topics import topics

    return "\n".join(topics.values())


def main(argv=None):
    parser = new_parser()
    args = parser.parse_args(argv)
    rank, ranks = join_other_processes()
    saved = None
    if args.checkpoint and args.checkpoint.exists():
        saved = read_checkpoint(args.checkpoint)
        parser.set_defaults(**saved["settings"])
        args = parser.parse_args(argv)

    text = read_corpus(args)
    settings = {name: getattr(args, name) for name in (*SETTINGS, "seed")}
    identity = {"settings": settings, "text_digest": hashlib.sha256(text.encode()).hexdigest()}
    if saved and saved["text_digest"] != identity["text_digest"]:
        parser.error(f"{args.checkpoint} was trained on another text")
    for name, value in saved["settings"].items() if saved else ():
        if settings[name] != value:
            parser.error(f"{args.checkpoint} was trained with --{name} {value}")
    if len(text) <= args.context:
        parser.error(f"the text has {len(text)} characters, too few for --context {args.context}")
    if args.width % args.heads or args.dropout >= 1 or args.batch < ranks:
        parser.error("need --heads to divide --width, --dropout below 1 and a passage per process")
    alphabet = sorted(set(text))
    if unknown := set(args.prompt) - set(alphabet):
        parser.error(f"the text never uses the prompt's {sorted(unknown)}")
    codes = {character: code for code, character in enumerate(alphabet)}
    tokens = wt.tensor(np.fromiter(map(codes.get, text), np.int32, len(text)))

    wt.manual_seed(args.seed)
    sizes = args.context, args.width, args.heads, args.layers
    model = Transformer(len(alphabet), *sizes, args.dropout)
    print(f"Adapter{f' of rank {rank}' * (ranks > 1)}: {wt.adapter_info()}", flush=True)
    if rank == 0:
        count = sum(parameter.numel() for parameter in model.parameters())
        print(f"{len(text):,} characters, {len(alphabet)} distinct; {count:,} parameters")
        if saved:
            print(f"Resuming {args.checkpoint} after step {len(saved['losses'])}")
    losses = train(model, tokens, args, saved, rank, ranks, identity)
    if rank > 0:
        return

    print(f"Loss up to step {len(losses)}: {np.mean(losses[-20:]):.3f} over the last steps")
    if args.sample:
        prompt = [codes[character] for character in args.prompt or text[:8]]
        drawn = sample(model, prompt, args.sample, args.context)
        print(f"--- sample ---\n{''.join(alphabet[code] for code in drawn)}\n--------------")
    figure, [axes] = common.new_figure(1, size=(7.0, 3.8))
    axes.plot(range(1, len(losses) + 1), losses, linewidth=1)
    axes.set(xlabel="step", ylabel="cross entropy (nats per character)", title="Training loss")
    common.save_figure(figure, args.plot)


if __name__ == "__main__":
    common.run(main)
