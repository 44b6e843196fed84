"""Embed sentences with a pretrained BERT from Hugging Face, and pair each with its nearest.

It uses no PyTorch. The first run downloads the default model, about 90 MB.
"""

import json
import textwrap

import numpy as np

import common
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EXAMPLES = [
    "A cat is asleep on the sofa.",
    "The kitten naps on the couch.",
    "Interest rates went up again.",
    "The central bank made borrowing dearer.",
    "How do I sort a list in Python?",
    "What is the way to order an array in code?",
]
MAX_PLOTTED = 30


def add_and_norm(config, inputs):
    width = config["hidden_size"]
    norm = nn.LayerNorm(width, config["layer_norm_eps"])
    return nn.ModuleDict({"dense": nn.Linear(inputs, width), "LayerNorm": norm})


class BertLayer(nn.Module):
    """One block. The names of its parts are those in the published weights."""

    def __init__(self, config):
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.heads = config["num_attention_heads"]
        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value")}
        self.attention = nn.ModuleDict(
            {"self": nn.ModuleDict(projections), "output": add_and_norm(config, width)}
        )
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(width, inner)})
        self.output = add_and_norm(config, inner)

    def forward(self, x, mask):
        query, key, value = (
            project(x).reshape(*x.shape[:2], self.heads, -1).transpose(1, 2)
            for project in self.attention.self.values()
        )
        mixed = F.scaled_dot_product_attention(query, key, value, mask[:, None, None, :])
        mixed = mixed.transpose(1, 2).reshape(x.shape)
        x = self.attention.output.LayerNorm(x + self.attention.output.dense(mixed))
        return self.output.LayerNorm(x + self.output.dense(F.gelu(self.intermediate.dense(x))))


class SentenceEncoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config["hidden_size"]
        self.embeddings = nn.ModuleDict(
            {
                "word_embeddings": nn.Embedding(config["vocab_size"], width),
                "position_embeddings": nn.Embedding(config["max_position_embeddings"], width),
                "token_type_embeddings": nn.Embedding(config["type_vocab_size"], width),
                "LayerNorm": nn.LayerNorm(width, config["layer_norm_eps"]),
            }
        )
        layers = nn.ModuleList(BertLayer(config) for _ in range(config["num_hidden_layers"]))
        self.encoder = nn.ModuleDict({"layer": layers})

    def forward(self, tokens, mask):
        """Return each sentence's mean token vector, at unit length."""
        tables = self.embeddings
        x = tables.word_embeddings(tokens) + tables.token_type_embeddings.weight[0]
        x = tables.LayerNorm(x + tables.position_embeddings.weight[: tokens.shape[1]])
        for layer in self.encoder.layer:
            x = layer(x, mask)
        return F.normalize(wt.where(mask.unsqueeze(-1), x, 0.0).sum(1))


def load(model):
    """Return the encoder and the tokenizer of a sentence-transformers model."""
    from tokenizers import Tokenizer

    def settings(name):
        return json.loads(common.fetch(model, name).read_text(encoding="utf-8"))

    config = settings("config.json")
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise common.InputError(f"{model} is not a BERT with GELU, the only kind this demo builds")
    if not settings("1_Pooling/config.json").get("pooling_mode_mean_tokens"):
        raise common.InputError(f"{model} does not pool by the mean, as this demo does")
    tokenizer = Tokenizer.from_file(str(common.fetch(model, "tokenizer.json")))
    tokenizer.enable_truncation(settings("sentence_bert_config.json")["max_seq_length"])
    tokenizer.enable_padding(pad_id=config["pad_token_id"])

    encoder = SentenceEncoder(config).eval()
    try:
        weights = wt.load(common.fetch(model, "model.safetensors"))
        # The file also holds a pooling layer, which sentence embeddings do not use.
        wanted = encoder.state_dict()
        encoder.load_state_dict({name: weights[name] for name in wanted if name in weights})
    except ValueError as problem:
        raise common.InputError(problem) from None
    return encoder, tokenizer


@wt.no_grad()
def embed(encoder, tokenizer, sentences, batch=16):
    vectors = []
    for start in common.progress(range(0, len(sentences), batch), unit="batch"):
        encodings = tokenizer.encode_batch(sentences[start : start + batch])
        if cut := sum(bool(encoding.overflowing) for encoding in encodings):
            print(f"Note: {cut} sentence(s) cut to {tokenizer.truncation['max_length']} tokens")
        tokens = wt.tensor([encoding.ids for encoding in encodings])
        mask = wt.tensor([encoding.attention_mask for encoding in encodings]).bool()
        vectors.append(encoder(tokens, mask))
    return wt.cat(vectors)


def nearest(vectors, block=1024):
    """Yield each vector's best cosine with another, and that one's number."""
    numbers = wt.arange(len(vectors))
    for start in range(0, len(vectors), block):
        itself = numbers[start : start + block, None] == numbers
        best = (vectors[start : start + block] @ vectors.T).masked_fill(itself, -2.0).max(1)
        yield from zip(best.values.tolist(), best.indices.tolist(), strict=True)


def plot(vectors, sentences, path):
    shown = vectors[:MAX_PLOTTED]
    count = len(shown)
    figure, [axes] = common.new_figure(1, size=(7.5 + count / 6, 3.0 + count / 6))
    image = axes.imshow((shown @ shown.T).numpy(), vmin=0, vmax=1)
    labels = [f"{textwrap.shorten(text, 48)}  {i + 1}" for i, text in enumerate(sentences[:count])]
    axes.set_yticks(range(count), labels, parse_math=False)
    axes.set_xticks(range(count), range(1, count + 1))
    figure.colorbar(image, label="cosine similarity")
    common.save_figure(figure, path)


def main(argv=None):
    parser = common.new_parser(__doc__, plot="sentence_embeddings.png")
    add = parser.add_argument
    add("sentences", nargs="*", help="sentences to embed (default: six examples)")
    add("--file", help="a text file with one sentence on each line")
    add("--encoding", help="the file's encoding (default: UTF-8, UTF-16 or UTF-32)")
    add("--model", default=DEFAULT_MODEL, help=f"a Hub name or a folder (default: {DEFAULT_MODEL})")
    add("--output", type=common.output_path, help="write the vectors to this .npy file")
    args = parser.parse_args(argv)
    sentences = list(args.sentences)
    if args.file:
        lines = common.read_text(args.file, args.encoding).split("\n")
        sentences += [line.strip() for line in lines if line.strip()]
        if not sentences:
            parser.error(f"{args.file} holds no sentence")
    sentences = sentences or EXAMPLES

    print(f"Adapter: {wt.adapter_info()}")
    wt.manual_seed(args.seed)
    vectors = embed(*load(args.model), sentences)
    print(f"Embedded {len(vectors)} sentence(s) in {vectors.shape[1]} dimensions")
    if args.output:
        with open(args.output, "wb") as file:
            np.save(file, vectors.numpy())
        print(f"Saved {args.output}")
    if len(sentences) > 1:
        for sentence, (cosine, other) in zip(sentences, nearest(vectors), strict=True):
            print(f"{sentence}\n    {cosine:5.2f}  {sentences[other]}")
        plot(vectors, sentences, args.plot)


if __name__ == "__main__":
    common.run(main)
