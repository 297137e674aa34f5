"""What `lower` is measured against: torch-mlir alone, capturing nothing and stopping at TOSA."""

import torch
from torch_mlir import fx
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False).eval()
fx.export_and_import(model, torch.randint(model.config.vocab_size, (1, 128)), output_type="tosa")
