"""An ordinary LoRA fine-tune with transformers' Trainer and PEFT.

A pretrained encoder learns to tell a sentence's topic. The sentences are the first lines of the
docstrings in Python's own library, so only the model is downloaded.

Only the marked line knows of wgtensor.
"""

import argparse
import importlib
import inspect
import random

from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

import wgtensor.torch  # noqa: F401  (the line)

TOPICS = {
    "numbers": ["cmath", "decimal", "fractions", "math", "random", "statistics"],
    "files": ["glob", "os.path", "pathlib", "shutil", "tarfile", "tempfile", "zipfile"],
    "networks": ["ftplib", "http.client", "imaplib", "ipaddress", "smtplib", "socket"],
    "dates": ["calendar", "datetime", "time", "zoneinfo"],
}
SENTENCES_PER_TOPIC = 100


def summaries(module):
    """The first lines that describe a module's public functions, classes and methods."""
    things = [x for name, x in vars(module).items() if callable(x) and not name.startswith("_")]
    for kind in filter(inspect.isclass, things.copy()):
        things += [x for name, x in vars(kind).items() if callable(x) and not name.startswith("_")]
    lines = {x.__doc__.strip().partition("\n")[0] for x in things if isinstance(x.__doc__, str)}
    return {line for line in lines if len(line.split()) >= 4}


def load(tokenizer):
    """Return examples to train on and to test on. No sentence is in both."""
    examples, seen = [], set()
    for label, names in enumerate(TOPICS.values()):
        lines = {line for name in names for line in summaries(importlib.import_module(name))} - seen
        seen |= lines
        for line in random.sample(sorted(lines), min(len(lines), SENTENCES_PER_TOPIC)):
            examples.append({**tokenizer(line, truncation=True, max_length=16), "labels": label})
    random.shuffle(examples)
    held_out = len(examples) // 5
    return examples[held_out:], examples[:held_out]


def accuracy(result):
    return {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    encoder = "sentence-transformers/all-MiniLM-L6-v2"
    parser.add_argument("--model", default=encoder, help="an encoder's name on the Hub, or folder")
    parser.add_argument("--out", default="lora_adapter", help="the folder for the adapter")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    set_seed(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    train, test = load(tokenizer)
    model = AutoModelForSequenceClassification.from_pretrained(
        args.model, id2label=dict(enumerate(TOPICS))
    )
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", lora_alpha=32, lora_dropout=0.1))
    model.print_trainable_parameters()

    settings = TrainingArguments(
        args.out,
        num_train_epochs=args.epochs,
        per_device_train_batch_size=8,
        learning_rate=3e-3,
        logging_steps=10,
        save_strategy="no",
        seed=args.seed,
    )
    trainer = Trainer(
        model,
        settings,
        train_dataset=train,
        eval_dataset=test,
        processing_class=tokenizer,
        compute_metrics=accuracy,
    )
    before = trainer.evaluate()["eval_accuracy"]
    trainer.train()
    after = trainer.evaluate()["eval_accuracy"]
    trainer.save_model()
    print(f"Trained on {len(train)} sentences, on {model.device}. Saved {args.out}")
    print(f"Accuracy on {len(test)} others: {before:.1%} before, and {after:.1%} after")
    return trainer


if __name__ == "__main__":
    main()
