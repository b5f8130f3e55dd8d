"""The sections of the docstrings that both table estimators share."""

SECTIONS = {
    "parameters": """\
models : "auto" or list of str, default="auto"
    The members of the stack, from "linear", "additive", "matern" and "laplacian". "auto" is all.
categorical, numeric, ignore : list of column names or positions, optional
    Columns to treat as categories, to treat as numbers, and to leave out. The kind of each other
    column is inferred from its cells and its name.
cv : int, splitter or iterable of splits, optional
    How to hold rows out, as in scikit-learn. By default, rows are left out one at a time, or in
    five folds if `fit` is given `groups` or `times`.
time_limit : float, optional
    Seconds. A large table is fitted on as many random rows as the time allows. Members that do not
    finish are left out. Encoding, the linear member and the intervals are never cut short.
random_state : int, RandomState or None, default=0
    Seeds the folds, and the batches on which the kernels learn their rates.
verbose : bool, default=False
    Whether to show a progress bar.""",
    "attributes": """\
leaderboard_ : DataFrame
    Each member's ``held_out_loss``, ``weight`` and ``seconds``, with the best first.
model_weights_ : Series
    The leaderboard's weights. They are not negative, and add up to one.
held_out_loss_ : float
    The loss of `held_out_predictions_`.
importances_ : Series
    For each column, largest first: how much the held-out loss rises when the column is shuffled,
    as a share of a constant prediction's loss. It is computed when it is first read.
importances_std_ : Series
    Their standard errors.
set_aside_ : dict
    Each column that is not used, with the reason.
diagnostics_ : list of Diagnostic
    The warnings of the fit.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of str
    Their names, if they all are text.""",
}
