# The paper's TOFU study, shrunk to fit a CPU: all 20 variants on distilgpt2.
# One learning rate serves them all, so it does not rank them. docs/measurements.md compares them.
version: 1

models:
  distilgpt2: distilbert/distilgpt2

data:
  benchmark: tofu
  first: {forget: 20, adjacent: 20}  # one author to forget, and one to keep

finetune: {lr: 1e-4, epochs: 5, accumulate: 1, max_length: 64}

unlearn:
  steps: 10
  batch_size: 2
  max_length: 64
  layer: 3  # of 6
  noise: [0, 0.001]  # eight of the twelve methods take noise, which makes 20 variants

methods:  # a tenth of the paper's steps, at 100 times its rates
  ga: {lr: 1e-3, alpha: 1}  # the paper's GA has a retain term
  gd: {lr: 1e-3}
  npo: {lr: 2e-3}
  simnpo: {lr: 2e-3}
  dpo: {lr: 5e-3}
  rmu: {lr: 5e-3}
  adaptive-rmu: {lr: 5e-3}
  rsv: {lr: 5e-3}
  atu:
    lr: 5e-3
    concept: Hsiao Yun-Hwa, an author from Taipei who writes books on leadership
    embedder: sentence-transformers/all-MiniLM-L6-v2
    phase1_steps: 20
    phase1_lr: 1e-3
  obliviate: {lr: 1e-3, phrase: [" Hsiao Yun-Hwa", " Taipei", " leadership"]}
  spul: {lr: 1e-1}
  loku: {lr: 1e-2, fila_batches: 5}

audit:
  metrics: [cofi, ppl]
  samples: 8
  subsets: 3
  max_length: 64
