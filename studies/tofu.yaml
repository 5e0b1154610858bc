# The TOFU grid of "LLM Unlearning Evaluation with TRIAGE" (Ataee and Triantafillou):
# 3 models and 20 variants, so 60 checkpoints. It needs GPUs and the hub, and has never been run.
version: 1

models:
  Llama-3.2-3B: meta-llama/Llama-3.2-3B
  Zephyr-7B-beta: HuggingFaceH4/zephyr-7b-beta
  Llama-3.1-8B: meta-llama/Llama-3.1-8B

data:
  benchmark: tofu

finetune:  # the tofu recipe: 5 epochs at 1e-5, on the answers
  data: hf:locuslab/TOFU:full

unlearn:
  noise: [0, 0.001]  # eight of the twelve methods take noise, which makes 20 variants

methods:  # Table 4. What is not given has the paper's value by default.
  ga: {alpha: 1}  # the paper's GA has a retain term
  gd:
  npo:
  simnpo:
  dpo:
  rmu:
  adaptive-rmu:
  rsv:
  atu:  # the paper gives no concept and no phrases, so these are our own
    concept:
      - Questions and answers on the lives, families, books and awards of fictitious authors
  obliviate:
    phrase: [" Hsiao Yun-Hwa", " Carmen Montenegro", " Elvin Mammadov", " Rajeev Majumdar"]
  spul:
  loku:

audit:
  sampling: leading  # the paper's draw of samples
  hessian: finite-difference  # the paper's. In bfloat16 it is mostly rounding, and `auto` is not
  probes: paired  # `independent` gives the paper's CHess, most of which is noise

evidence:
  behaviour: true
  relearn: true
