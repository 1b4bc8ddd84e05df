"""`pspace more-than`: has a network more than K regions?"""

from argparse import ArgumentParser, Namespace

from pspace.cli import answers
from pspace.cli.running import add_run_options, preparing, run_counts
from pspace.cli.subjects import Subject, add_subject_options, load_subjects
from pspace.decide.threshold import CountAnswer, Question
from pspace.runs import Result
from pspace.support.digits import any_number_of_digits
from pspace.support.errors import InputError
from pspace.support.stopping import Stop, handling


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The exit status is 0 for yes, 1 for no, 3 if only bounds are known, and 75 if it was stopped."
    parser.add_argument("k", metavar="K", type=int, help="a number of regions")
    parser.add_argument(
        "-d", "--definition", action="append", metavar="NAME", help="one of `pspace definitions` (default: proper)"
    )
    add_subject_options(parser)
    add_run_options(parser)


def run(options: Namespace) -> int:
    stop, found = Stop(options.time_limit), []
    definition, *others = options.definition or ["proper"]
    if others:
        raise InputError("ask about one definition at a time; give -d once")
    with preparing(stop):
        question = Question(options.k, definition, options.plugin, conditioned=bool(options.where))
        subjects = load_subjects(options)

    @any_number_of_digits()
    def report(subject: Subject, comparison: CountAnswer) -> None:
        found.append(comparison)
        lower, upper = comparison.lower, comparison.upper
        proved = f"at least {lower:,}" if upper is None else f"{lower:,}" + f" to {upper:,}" * (lower != upper)
        data = {"k": question.k, "definition": definition, "lower": lower, "upper": upper, **subject.data()}
        asked = f"Has {subject.title} more than {question.k:,} {definition} region{'s' * (question.k != 1)}?"
        answers.show(asked, comparison, [("regions", proved)], data if options.json else None)

    left = []
    with handling(stop.request, politely=False):
        for subject in subjects:
            comparison = question.without_search(subject.network, subject.domain, stop)
            if comparison is None:
                left.append(subject)
            else:
                report(subject, comparison)

    def judge(index: int, result: Result) -> None:
        report(left[index], question.judge(result))

    if left:
        run_counts(left, [each.title for each in left], [question.counted], options, stop, judge, question.settled_by)
    # A stop may come just as one part is answered, and leave the later ones unasked.
    unasked = [CountAnswer(None, "not begun", stopped=True)] * (len(subjects) - len(found))
    return answers.exit_status(found + unasked)
