"""One step of beam search for many requests, each with as many beams as are still worth a row."""

import numpy as np

from padless.kernels.compiler import helper, kernel

# A request's beams are adjacent. What each has written is the same row of another array, `tokens`.
BEAM = np.dtype(
    [
        ("request", np.int64),
        ("length", np.int64),
        ("longest", np.int64),
        ("score", np.float64),
        ("best_finished", np.float64),  # of its request's hypotheses
        ("parent", np.int64),  # the row that it grew from
        ("newest", np.int64),
    ]
)
# A hypothesis that holds a row's tokens, and then `end_id`.
ENDING = np.dtype([("request", np.int64), ("row", np.int64), ("score", np.float64), ("end_id", np.int64)])
CUT = -1  # as an end id: it reached its longest without ending
DONE = -2  # as an end id: this is no hypothesis, but the news that the request has no beams left


@helper
def _repeats(tokens: np.ndarray, row: int, length: int, token: int, ngram: int) -> bool:
    """Whether `token` would end a run of `ngram` that the row already holds."""
    if ngram == 0:
        return False
    for last in range(ngram - 1, length):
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


@helper
def _note(endings: np.ndarray, count: int, request: int, row: int, score: float, end_id: int) -> int:
    ending = endings[count]
    ending["request"], ending["row"], ending["score"], ending["end_id"] = request, row, score, end_id
    return count + 1


@kernel
def advance(
    beams: np.ndarray,
    tokens: np.ndarray,
    next_scores: np.ndarray,
    next_ids: np.ndarray,
    end_ids: np.ndarray,
    rules: tuple[int, int, int],
    scoring: tuple[float, float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new beams, their tokens and the endings, from each row's likeliest next ids, best first."""
    (width, shortest, ngram), (length_penalty, margin, lookahead) = rules, scoring
    grown, kept = np.empty(len(beams) * min(width, next_ids.shape[1]), BEAM), 0
    endings, ended = np.empty(len(beams) * (len(end_ids) + 1), ENDING), 0
    offered = np.zeros(len(beams), np.int64)  # how many of each row's next ids have been considered
    first = 0
    while first < len(beams):
        request, last = beams[first]["request"], first + 1
        while last < len(beams) and beams[last]["request"] == request:
            last += 1
        length, best_finished = beams[first]["length"] + 1, beams[first]["best_finished"]
        leader, taken, start = -np.inf, 0, kept
        while taken < width:
            row, score = -1, -np.inf
            for other in range(first, last):
                if offered[other] < next_ids.shape[1]:
                    total = beams[other]["score"] + next_scores[other, offered[other]]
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
                ended = _note(endings, ended, request, row, finished, token)
            elif length <= beams[first]["longest"]:
                grown[kept] = beams[row]
                beam = grown[kept]
                beam["parent"], beam["newest"], beam["length"], beam["score"] = row, token, length, score
                kept += 1
        # Scores only fall, so a beam can at best keep its score until the horizon.
        horizon = (length + lookahead) ** length_penalty
        while kept > start and grown[kept - 1]["score"] / horizon <= best_finished:
            kept -= 1
        for n in range(start, kept):
            grown[n]["best_finished"] = best_finished
        if kept == start:
            if best_finished == -np.inf:
                ended = _note(endings, ended, request, first, -np.inf, CUT)
            ended = _note(endings, ended, request, first, -np.inf, DONE)
        first = last

    longest = 0
    for n in range(kept):
        longest = max(longest, grown[n]["length"])
    grown_tokens = np.zeros((kept, longest), np.int32)
    for n in range(kept):
        beam = grown[n]
        for place in range(beam["length"] - 1):
            grown_tokens[n, place] = tokens[beam["parent"], place]
        grown_tokens[n, beam["length"] - 1] = beam["newest"]
    return grown[:kept], grown_tokens, endings[:ended]
