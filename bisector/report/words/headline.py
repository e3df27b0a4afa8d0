"""The sentence that a result leads with: the verdict's, with what the explanation has found since."""

from bisector.report.words import commits, prefixes
from bisector.report.words.text import sentences
from bisector.spec import Spec
from bisector.verdict import Culprit, Text, Verdict


def headline(spec: Spec, verdict: Verdict, culprit: Culprit | None) -> Text:
    message = verdict.texts[0]
    if culprit is None:
        return message
    commit = commits.sentence(culprit.commit) if culprit.commit else None
    if culprit.package != spec.package and not spec.locks:
        return sentences(
            _of_a_dependency(spec, verdict, culprit),
            commit,
            prefixes.rests_on(verdict.prefix) if verdict.prefix else None,
        )
    # The commit is that of the first finding, so it comes before what the message says of the others.
    first = next((text for text in verdict.texts for one in verdict.findings[:1] if str(text) == one.message), message)
    if message.pieces[: len(first.pieces)] != first.pieces:
        first = message
    return Text((*sentences(first, commit).pieces, *message.pieces[len(first.pieces) :]))


def _of_a_dependency(spec: Spec, verdict: Verdict, culprit: Culprit) -> str:
    version = culprit.first if len(culprit.suspects) == 1 else f"after {culprit.before} and by {culprit.first}"
    who = f"{culprit.package} {version}" + "".join(f" with {partner}" for partner in culprit.together_with)
    role = "fix" if spec.finds_fix and verdict.ends != "better" else "cause"
    release = f"{spec.package} {verdict.first}"
    return f"{who} is the {role}, not {spec.package} itself: it comes with {release}, where {verdict.contrast}."
