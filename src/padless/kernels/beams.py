"""One step of beam search for many sentences, each with as many beams as are still worth a row."""

import numpy as np

from padless.kernels.compiler import helper, kernel

# A beam is a row of `marks`, a row of `scores` and a row of `tokens`. A sentence's beams are adjacent.
SENTENCE, LENGTH, LONGEST = range(3)  # the columns of marks
SCORE, BEST_FINISHED = range(2)  # the columns of scores
CUT = -1


@helper
def _repeats(tokens: np.ndarray, row: int, length: int, token: int, ngram: int) -> bool:
    """Whether `token` would end a run of `ngram` that the row already holds."""
    for last in range(ngram - 1, length if ngram else -1):
        same = tokens[row, last] == token
        for back in range(1, ngram):
            same &= tokens[row, last - back] == tokens[row, length - back]
        if same:
            return True
    return False


@helper
def _is_among(token: int, ids: np.ndarray) -> bool:
    found = False
    for place in range(len(ids)):
        found |= ids[place] == token
    return found


@kernel
def advance(
    marks: np.ndarray,
    scores: np.ndarray,
    tokens: np.ndarray,
    next_scores: np.ndarray,
    next_ids: np.ndarray,
    end_ids: np.ndarray,
    rules: tuple[int, int, int, int],
    scoring: tuple[float, float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Extend the beams by each row's likeliest next ids, which come best first.

    Gives the new beams' parents, newest ids, marks, scores and tokens; and a row (parent, score, end id)
    for each hypothesis that ended, which holds its parent's tokens. The end id of one that was cut is CUT.
    """
    (first_id, beam, shortest, ngram), (length_penalty, margin, lookahead) = rules, scoring
    room, kept, ended = len(marks) * min(beam, next_ids.shape[1]), 0, 0
    parents, newest = np.empty(room, np.int64), np.empty(room, np.int64)
    new_scores, endings = np.empty((room, 2)), np.empty((len(marks) * len(end_ids), 3))
    offered = np.zeros(len(marks), np.int64)  # how many of each row's next ids have been considered
    first = 0
    while first < len(marks):
        last = first + 1
        while last < len(marks) and marks[last, SENTENCE] == marks[first, SENTENCE]:
            last += 1
        length, longest = marks[first, LENGTH] + 1, marks[first, LONGEST]
        horizon = (length + lookahead) ** length_penalty
        best_finished, leader, taken, start = scores[first, BEST_FINISHED], -np.inf, 0, kept
        if length == 1 and first_id >= 0:
            parents[kept], newest[kept], new_scores[kept, SCORE] = first, first_id, 0
            kept, taken = kept + 1, beam
        while taken < beam:
            row, score = -1, -np.inf
            for other in range(first, last):
                if offered[other] < next_ids.shape[1]:
                    total = scores[other, SCORE] + next_scores[other, offered[other]]
                    if total > score:
                        row, score = other, total
            if row < 0 or score < leader - margin:
                break
            token = next_ids[row, offered[row]]
            offered[row] += 1
            is_end = _is_among(token, end_ids)
            if (is_end and length <= shortest) or _repeats(tokens, row, length - 1, token, ngram):
                continue
            leader, taken = max(leader, score), taken + 1
            if is_end:
                finished = score / length**length_penalty
                best_finished = max(best_finished, finished)
                endings[ended, 0], endings[ended, 1], endings[ended, 2] = row, finished, token
                ended += 1
            elif length <= longest:
                parents[kept], newest[kept], new_scores[kept, SCORE] = row, token, score
                kept += 1
        # Scores only fall, so a beam can at best keep its score until the horizon.
        while kept > start and new_scores[kept - 1, SCORE] / horizon <= best_finished:
            kept -= 1
        for n in range(start, kept):
            new_scores[n, BEST_FINISHED] = best_finished
        if kept == start and best_finished == -np.inf:
            endings[ended, 0], endings[ended, 1], endings[ended, 2] = first, -np.inf, CUT
            ended += 1
        first = last

    new_marks, width = np.empty((kept, 3), np.int64), 0
    for n in range(kept):
        for column in range(3):
            new_marks[n, column] = marks[parents[n], column] + (column == LENGTH)
        width = max(width, new_marks[n, LENGTH])
    new_tokens = np.zeros((kept, width), np.int32)
    for n in range(kept):
        for place in range(new_marks[n, LENGTH] - 1):
            new_tokens[n, place] = tokens[parents[n], place]
        new_tokens[n, new_marks[n, LENGTH] - 1] = newest[n]
    return parents[:kept], newest[:kept], new_marks, new_scores[:kept], new_tokens, endings[:ended]
