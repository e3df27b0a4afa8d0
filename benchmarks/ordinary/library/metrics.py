import numpy as np


def accuracy(y, predicted):
    return float(np.mean(y == predicted))


def top_k_accuracy(logits, y, k):
    rank = (logits > logits[np.arange(len(y)), y][:, None]).sum(axis=1)
    return float(np.mean(rank < k))


def rmse(y, predicted):
    return float(np.sqrt(np.mean((y - predicted) ** 2)))


def confusion_matrix(y, predicted):
    table = np.zeros((max(y.max(), predicted.max()) + 1,) * 2, dtype=int)
    np.add.at(table, (y, predicted), 1)
    return table


def classification_report(y, predicted, digits=2):
    table = confusion_matrix(y, predicted)
    support, hits = table.sum(axis=1), np.diag(table)
    precision, recall = hits / np.maximum(table.sum(axis=0), 1), hits / np.maximum(support, 1)
    scores = np.stack([precision, recall, 2 * precision * recall / (precision + recall + 1e-12)], axis=1)
    rows = [(str(c), scores[c], support[c]) for c in range(len(table))]
    rows.append(("macro avg", scores.mean(axis=0), len(y)))
    lines = [f"{'':>12}{'precision':>10}{'recall':>10}{'f1-score':>10}{'support':>10}", ""]
    for name, values, count in rows:
        lines.append(f"{name:>12}" + "".join(f"{v:10.{digits}f}" for v in values) + f"{count:10d}")
    return "\n".join(lines)
