"""Each learned model's network without the rest of its MRF, as a model that the jobs can run."""

from types import ModuleType

import mrftext as mrf
from mrftext.models import learned_superres


def alone(model):
    """For ink, the sign of the field. For `superres`, `g` from the first pass: no solve has seen the network's work."""

    def grey(frames, camera, *, network, paper, contrast, passes=1):
        g = learned_superres.passes(frames, camera, network, paper, contrast, solved=1)[passes - 1][0]
        return mrf.example_fidelity(mrf.Real("x", g.shape), paper + contrast * g, beta=1)

    def ink(page, **keywords):
        wanted = {name: value for name, value in keywords.items() if name in model.energy.__code__.co_varnames}
        return mrf.Energy(model.energy(page, **wanted).terms[:1])

    copy = ModuleType("network alone")
    vars(copy).update(JOB=model.JOB, MARGIN=model.MARGIN, prepare=model.prepare)
    copy.energy = grey if model.JOB == "superres" else ink
    return copy
