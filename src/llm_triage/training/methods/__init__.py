"""The methods, by name.

In their formulas θ is the model in training and 0 the frozen one that it started as; f and r are
a forget and a retain batch; CE is the mean next-token NLL, and KL(r) is KL(p_0 ‖ p_θ) on r.
"""

from __future__ import annotations

from llm_triage.training.methods.atu import ATU
from llm_triage.training.methods.base import Method
from llm_triage.training.methods.dpo import DPO
from llm_triage.training.methods.fisher_noise import FisherNoise
from llm_triage.training.methods.gd import GA, GD
from llm_triage.training.methods.jensun import JensUn
from llm_triage.training.methods.loku import LoKU
from llm_triage.training.methods.npo import NPO, SimNPO
from llm_triage.training.methods.obliviate import Obliviate
from llm_triage.training.methods.overwrite import Overwrite
from llm_triage.training.methods.pdu import PDU
from llm_triage.training.methods.repselect import RepSelect
from llm_triage.training.methods.rmu import RMU, RSV, AdaptiveRMU
from llm_triage.training.methods.spul import SPUL
from llm_triage.training.methods.undial import CEU, UNDIAL
from llm_triage.training.methods.undo import UNDO
from llm_triage.training.methods.wga import WGA, SatImp

OF_THE_PAPER = (GA, GD, NPO, SimNPO, DPO, RMU, AdaptiveRMU, RSV, ATU, Obliviate, SPUL, LoKU)
OTHERS = (WGA, SatImp, UNDIAL, CEU, PDU, JensUn, RepSelect, UNDO, Overwrite, FisherNoise)
METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (*OF_THE_PAPER, *OTHERS)}
