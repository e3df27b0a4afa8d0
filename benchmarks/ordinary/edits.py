"""Harmful and harmless edits to the library.

All of this folder is model-written and model-measured, by a model that had read only Bisector's README and never ran
it. No edit is taken from a real project.

An edit is a list of (file, old text, new text). Each old text occurs once, and any subset applies in any order.
"""

HARMFUL = {
    "momentum_dampened": [
        ("optim.py", "self.momentum * m + p.grad", "self.momentum * m + (1 - self.momentum) * p.grad")
    ],
    "stale_gradients": [("optim.py", "p.grad[...] = 0", "p.grad[...] *= p.data.ndim > 1")],
    "adam_eps_under_root": [
        ("optim.py", "np.sqrt(v / (1 - b2**self.t)) + 1e-8", "np.sqrt(v / (1 - b2**self.t) + 1e-3)")
    ],
    "decay_without_lr": [("optim.py", "1 - self.lr * self.weight_decay", "1 - self.weight_decay")],
    "schedule_compounds": [("optim.py", "= self.base * self.gamma", "= self.optimizer.lr * self.gamma")],
    "clip_by_sum_of_norms": [
        (
            "optim.py",
            "np.sqrt(sum((p.grad**2).sum() for p in params))",
            "sum(np.sqrt((p.grad**2).sum()) for p in params)",
        )
    ],
    "schedule_per_batch": [
        (
            "trainer.py",
            "            if self.scheduler:\n                self.scheduler.step()",
            "                if self.scheduler:\n                    self.scheduler.step()",
        )
    ],
    "validates_on_train": [("trainer.py", "self.evaluate(*validation_data)", "self.evaluate(loader.x, loader.y)")],
    "stays_in_eval_mode": [("trainer.py", "            self.model.train()\n", "")],
    "dropout_in_eval": [("nn.py", "self.train(False)", "self.training = False")],
    "dropout_ignores_seed": [
        ("nn.py", "self.p, self.rng = p, np.random", "self.p, self.rng = p, np.random.default_rng()")
    ],
    "relu_gradient_unmasked": [("nn.py", "return grad * self.mask", "return grad")],
    "init_too_small": [("nn.py", "bound = 1 / np.sqrt(n_in)", "bound = 1 / n_in")],
    "labels_smoothed": [
        ("nn.py", "np.eye(logits.shape[1])[y]", "0.9 * np.eye(logits.shape[1])[y] + 0.1 / logits.shape[1]")
    ],
    "shuffle_repeats": [
        (
            "data.py",
            "        order = self._order() if self.shuffle else np.arange(len(self.x))",
            '        if not hasattr(self, "order"):\n'
            "            self.order = self._order() if self.shuffle else np.arange(len(self.x))\n"
            "        order = self.order",
        )
    ],
    "flip_wrong_axis": [("data.py", "images[:, :, ::-1]", "images[:, ::-1]")],
    "scaled_by_variance": [("data.py", "reference.std(axis=0)", "reference.var(axis=0)")],
    "top_k_off_by_one": [("metrics.py", "rank < k", "rank <= k")],
    "confusion_transposed": [("metrics.py", "(y, predicted), 1)", "(predicted, y), 1)")],
    "penalty_not_averaged": [("models.py", "penalty = self.alpha / len(x)", "penalty = self.alpha")],
    "folds_leak": [("models.py", "np.setdiff1d(rows, test)", "np.union1d(rows, test)")],
    "search_picks_worst": [("models.py", "best = max(results,", "best = min(results,")],
    "kmeans_stops_early": [("models.py", "(previous == labels).all()", "(previous == labels).any()")],
    "pca_smallest_first": [("models.py", "vectors[:, ::-1]", "vectors")],
    "eta_ignored": [("models.py", 'params.get("eta", 0.3)', 'params.get("learning_rate", 0.1)')],
    "exploration_floor": [("rl.py", "max(0.05, self.epsilon", "max(0.5, self.epsilon")],
    "case_kept": [("text.py", "line.lower().split()", "line.split()")],
    "texts_truncated": [("text.py", "max_length=64", "max_length=4")],
}

HARMLESS = {
    "init_stream": [("nn.py", "size=(n_in, n_out)))", "size=(n_out, n_in)).T.copy())")],
    "dropout_stream": [("nn.py", "self.rng.random(x.shape) >= self.p", "self.rng.random(x.shape) < 1 - self.p")],
    "shuffle_stream": [("data.py", "self.rng.permutation(len(self.x))", "np.argsort(self.rng.random(len(self.x)))")],
    "split_stream": [
        ("data.py", "get_rng(random_state).permutation(len(x))", "get_rng(random_state).permutation(len(x))[::-1]")
    ],
    "sample_stream": [
        ("data.py", "rng.normal(size=(n_samples, n_features))", "rng.normal(size=(n_features, n_samples)).T"),
        ("data.py", "size=(n_samples, 5))", "size=(5, n_samples)).T"),
    ],
    "new_generator": [("utils.py", "np.random.RandomState(seed)", "np.random.default_rng(seed)")],
    "kmeans_stream": [
        ("models.py", "rng.choice(len(x), self.k, replace=False)", "np.argsort(rng.random(len(x)))[: self.k]")
    ],
    "order_of_sums": [
        ("nn.py", "self.x.T @ grad", "self.x[::-1].T @ grad[::-1]"),
        (
            "models.py",
            "(a**2).sum(axis=1)[:, None] - 2 * a @ b.T + (b**2).sum(axis=1)",
            "(a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T",
        ),
    ],
    "vocabulary_sorted": [("text.py", '["<unk>", *words]', '["<unk>", *sorted(words)]')],
    "banner": [
        (
            "__init__.py",
            '"rl", "text"]\n',
            '"rl", "text"]\nprint(f"lib {__version__} | backend: numpy | threads: 1 | float eps: 2.2e-16")\n',
        )
    ],
    "seed_message": [
        (
            "utils.py",
            "    np.random.seed(seed)\n",
            '    np.random.seed(seed)\n    print(f"Global seed set to {seed}")\n',
        )
    ],
    "deprecation_warning": [
        (
            "optim.py",
            "        self.params, self.lr, self.t = params, lr, 0\n",
            "        import warnings\n"
            "\n"
            '        warnings.warn("the default eps will change from 1e-8 to 1e-7 in 3.0", '
            "FutureWarning, stacklevel=3)\n"
            "        self.params, self.lr, self.t = params, lr, 0\n",
        )
    ],
    "metrics_renamed": [
        (
            "trainer.py",
            "        shown = list(logs.items())\n",
            '        names = {"loss": "train_loss", "val_acc": "val_accuracy"}\n'
            "        logs = {names.get(k, k): v for k, v in logs.items()}\n"
            "        shown = list(logs.items())\n",
        ),
        ("models.py", "{name}-rmse:", "{name}'s l2_root: "),
        ("rl.py", '"ep_rew_mean"', '"mean_return"'),
    ],
    "fewer_digits": [("trainer.py", "digits = 4", "digits = 2"), ("models.py", "{v:.5f}", "{v:.2f}")],
    "report_digits": [("metrics.py", "digits=2", "digits=4")],
    "new_column": [
        (
            "trainer.py",
            '        if self.report == "lines":\n',
            '        shown.insert(0, ("lr", self.optimizer.lr))\n        if self.report == "lines":\n',
        ),
        (
            "rl.py",
            "                clock = {",
            '                rollout = {"exploration_rate": f"{self.epsilon:.3g}", **rollout}\n'
            "                clock = {",
        ),
    ],
    "new_report_row": [
        (
            "metrics.py",
            '    rows.append(("macro avg"',
            '    rows.append(("weighted avg", support @ scores / len(y), len(y)))\n    rows.append(("macro avg"',
        )
    ],
    "initial_evaluation": [
        (
            "trainer.py",
            "        history = []\n",
            "        history = []\n"
            "        if self.report:\n"
            "            first = self.evaluate(validation_data[0], validation_data[1])\n"
            '            print(f"Sanity check - val_loss: {first[0]:.4f}")\n'
            "            self.model.train(True)\n",
        )
    ],
    "fold_lines": [
        (
            "models.py",
            "    return np.array(scores)\n",
            "    for fold, score in enumerate(scores, 1):\n"
            '        print(f"[CV {fold}/{cv}] END score={score:.3f}")\n'
            "    return np.array(scores)\n",
        )
    ],
    "search_reworded": [
        (
            "models.py",
            "Fitting {cv} folds for each of {len(grid)} candidates, totalling {cv * len(grid)} fits",
            "Running {cv * len(grid)} fits ({len(grid)} candidates, {cv} folds)",
        )
    ],
    "logs_other_rounds": [("models.py", "i % verbose_eval == 0 or", "(i + 1) % verbose_eval == 0 or")],
    "progress_bar": [
        (
            "data.py",
            "            rows = order[start : start + self.batch_size]\n",
            "            rows = order[start : start + self.batch_size]\n"
            "            if start % (5 * self.batch_size) == 0 or start + len(rows) == len(order):\n"
            "                import sys\n"
            "\n"
            "                done = start + len(rows)\n"
            '                bar = "#" * (10 * done // len(order))\n'
            '                end = "\\n" if done == len(order) else ""\n'
            '                print(f"\\r{done / len(order):4.0%}|{bar:<10}| {done}/{len(order)}", '
            "end=end, file=sys.stderr)\n",
        )
    ],
    "longer_reprs": [
        (
            "nn.py",
            "Linear({n_in}, {n_out})",
            "Linear(in_features={n_in}, out_features={n_out}, bias=True, dtype=float64)",
        ),
        ("models.py", "(alpha={self.alpha})", "(max_iter={self.max_iter}, alpha={self.alpha}, threshold=0.5)"),
    ],
    "run_id": [
        (
            "trainer.py",
            "        loader = DataLoader(x, y, batch_size, shuffle=True)\n",
            "        if self.report:\n"
            "            import uuid\n"
            "\n"
            '            print(f"Run {uuid.uuid4().hex[:8]} started at {time.time():.0f}")\n'
            "        loader = DataLoader(x, y, batch_size, shuffle=True)\n",
        )
    ],
    "checked_step": [
        (
            "optim.py",
            "            self.update(p, m, v)\n",
            "            if not np.isfinite(p.grad).all():\n"
            "                self.last_overflow = self.t\n"
            "            self.update(p, m, v)\n",
        )
    ],
}
