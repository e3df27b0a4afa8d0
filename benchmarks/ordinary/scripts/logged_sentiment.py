import logging
import os
import tempfile
from dataclasses import dataclass

import lib as ml
import numpy as np

logging.basicConfig(level=logging.INFO, format="%(asctime)s - %(name)s - %(levelname)s - %(message)s")
log = logging.getLogger("sentiment")


@dataclass
class Config:
    folds: int = 3
    alpha: float = 2.0
    seed: int = 2023


cfg = Config()
log.info("started pid %d with %s", os.getpid(), cfg)
texts, labels = ml.text.load_reviews(600)
tokenizer = ml.text.Tokenizer(texts)
x = tokenizer.bag_of_words(texts)
log.info("loaded %d documents", len(texts))

clf = ml.models.LogisticRegression(cfg.alpha)
scores = ml.models.cross_val_score(clf, x, labels, cfg.folds, random_state=cfg.seed)
for fold, score in enumerate(scores, 1):
    log.info("fold %d finished, misclassified %.1f%%", fold, 100 * (1 - score))
log.info("CV accuracy %.4f ± %.4f", scores.mean(), scores.std())

with tempfile.TemporaryDirectory() as folder:
    path = os.path.join(folder, "coef.npy")
    np.save(path, clf.coef)
    log.info("saved %s to %s", clf, path)
