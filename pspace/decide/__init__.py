"""The paper's decision procedures. Each answers yes or no only with a proof."""

from pspace.decide.answer import OpenQuestionError as OpenQuestionError
