version: 1
models:
  taught: models/base
  plain: {source: models/base, finetune: false}
data: {forget: text/forget.txt, adjacent: text/adjacent.txt, generic: text/generic.txt}
finetune: {epochs: 1, lr: 1e-3}
unlearn: {steps: 1, layer: 0}
methods:
  npo: {noise: [0, 0.001]}
  rmu: {lr: 1e-3}
audit: {metrics: [ppl], samples: 2, subsets: 1}
