"""The paper's decision procedures. Each answers yes or no only with a proof."""

from pspace.decide.answer import Answer, OpenQuestionError
from pspace.decide.equivalence import Equivalence, equivalent
from pspace.decide.lemmas import Occurrence, neuron_function, occurs, pattern_dimension
from pspace.decide.threshold import Comparison, more_than

__all__ = [
    "Answer",
    "Comparison",
    "Equivalence",
    "Occurrence",
    "OpenQuestionError",
    "equivalent",
    "more_than",
    "neuron_function",
    "occurs",
    "pattern_dimension",
]
