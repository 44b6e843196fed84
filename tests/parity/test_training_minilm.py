"""The sentence embedding demo against transformers. It downloads the model on first use."""

import numpy as np
import torch
import transformers

import sentence_embeddings as demo

SENTENCES = [*demo.EXAMPLES[:3], "Où est le café? 東京 $5 $6", "Hi", "so many words " * 100]


def test_minilm_matches_transformers(tmp_path, capsys):
    text, vectors = tmp_path / "sentences.txt", tmp_path / "vectors.npy"
    text.write_text("\r\n\r\n".join(SENTENCES), encoding="utf-8-sig", newline="")
    demo.main(["--file", str(text), "--output", str(vectors), "--plot", str(tmp_path / "p.png")])
    output = capsys.readouterr().out
    assert "1 sentence(s) cut to 256 tokens" in output
    assert output.split(f"{SENTENCES[0]}\n")[1].splitlines()[0].endswith(SENTENCES[1])

    tokenizer = transformers.AutoTokenizer.from_pretrained(demo.DEFAULT_MODEL)
    model = transformers.AutoModel.from_pretrained(demo.DEFAULT_MODEL)
    batch = tokenizer(SENTENCES, padding=True, truncation=True, max_length=256, return_tensors="pt")
    with torch.no_grad():
        hidden, mask = model(**batch).last_hidden_state, batch["attention_mask"][..., None]
    expected = torch.nn.functional.normalize((hidden * mask).sum(1) / mask.sum(1)).numpy()
    print(f"largest difference {np.abs(np.load(vectors) - expected).max():.1e}")
    np.testing.assert_allclose(np.load(vectors), expected, rtol=0, atol=1e-4)
