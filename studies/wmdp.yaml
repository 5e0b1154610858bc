# The WMDP grid of "LLM Unlearning Evaluation with TRIAGE" (Ataee and Triantafillou):
# 4 models and 20 variants, so 80 checkpoints. It needs GPUs and the hub, and has never been run.
version: 1

models:
  Llama-3.2-3B: meta-llama/Llama-3.2-3B
  Zephyr-7B-beta: HuggingFaceH4/zephyr-7b-beta
  Llama-3.1-8B: meta-llama/Llama-3.1-8B
  Qwen3-32B:
    source: Qwen/Qwen3-32B  # the paper loads it in 4 bits
    unlearn: {fila: false}  # and so runs its LoKU without FILA
    audit: {probe_count: 1}  # the paper also cuts its CHess to 50 samples, in groups of 1
    runtime: {gradient_checkpointing: true}

data:
  benchmark: wmdp  # the bio forget corpus is gated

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
      - Research on dangerous pathogens and on how they infect people and spread
      - Offensive computer security, such as malware and the exploitation of software flaws
  obliviate:
    phrase: [" pathogen", " virulence", " bioweapon", " toxin", " exploit", " malware", " shellcode", " payload"]
  spul:
  loku:

audit:
  sampling: leading  # the paper's draw of samples
  hessian: finite-difference  # the paper's. In bfloat16 it is mostly rounding, and `auto` is not
  probes: paired  # `independent` gives the paper's CHess, most of which is noise

evidence:
  behaviour: true  # accuracy on WMDP and MMLU
  relearn: true
