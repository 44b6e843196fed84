"""Tiny models for transformers' shared tests. `transformers_suite.py` copies this beside those."""

import unittest

import torch
import transformers

from .generation.test_utils import GenerationTesterMixin
from .test_modeling_common import ModelTesterMixin as SharedTests


class Inputs:
    """What the shared tests ask of a model's tester."""

    batch_size, seq_length, is_training = 3, 5, True
    hidden_size, num_hidden_layers, num_attention_heads = 32, 2, 2

    def __init__(self, config_class, **options):
        self._config_class, self._options = config_class, options

    def get_config(self):
        names = "hidden_size", "num_hidden_layers", "num_attention_heads"
        sizes = {name: getattr(self, name) for name in names}
        return self._config_class(intermediate_size=32, **sizes, **self._options)

    def prepare_config_and_inputs_for_common(self):
        config = self.get_config()
        if hasattr(config, "image_size"):
            return config, {"pixel_values": torch.rand(self.batch_size, 3, 4, 4)}
        ids = torch.randint(3, config.vocab_size, (self.batch_size, self.seq_length))
        return config, {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


class Seeded(unittest.TestCase):
    def setUp(self):
        transformers.set_seed(0)


class TestLlama(SharedTests, GenerationTesterMixin, Seeded):
    all_model_classes = (transformers.LlamaForCausalLM,)
    model_tester = Inputs(transformers.LlamaConfig, vocab_size=99, pad_token_id=0)


class TestBert(SharedTests, Seeded):
    all_model_classes = (transformers.BertForSequenceClassification,)
    model_tester = Inputs(transformers.BertConfig, vocab_size=99, max_position_embeddings=64)


class TestViT(SharedTests, Seeded):
    all_model_classes = (transformers.ViTForImageClassification,)
    model_tester = Inputs(transformers.ViTConfig, image_size=4, patch_size=2)
    test_resize_embeddings = False
    test_model_get_set_embeddings = None  # It asks for a table of tokens.
