"""The sections of the docstrings that both table estimators share."""

SECTIONS = {
    "parameters": """\
models : "auto", list or estimator, default="auto"
    The members of the stack: any of "linear", "additive", "pairs", "network", "matern" and
    "laplacian", with `times` also "recent", and any of stopwise's single estimators. "auto" has the
    names that are likely to help on the table. One estimator alone is fitted to the encoded
    columns, and its predictions are the model's. If it is not in a list, a search can set its
    parameters, such as ``models__stop``.
categorical, numeric, text, ignore : list of column names or positions, optional
    Columns to treat as categories, as numbers and as free text, and to leave out. The type of each
    other column is inferred from its cells.
missing : list, optional
    Cells of X that mean no value, such as ``-999`` or ``"?"``. ``"age=-1"`` is for one column.
date_format : str, optional
    How X writes its dates, in the codes of ``strptime``, if that is unusual or ambiguous.
first_year : int, optional
    The earliest year that a year of two digits can mean, if the column does not show that.
monotone : dict, optional
    For columns of numbers, dates or ordered categories: 1 if the prediction must never fall as the
    column rises, and -1 if it must never rise. It holds for every row and every value. Of two
    classes, it holds for the probability of the second.
keep_rows : bool, default=False
    Whether kernels may have training rows as their centres, which the model and its file then hold.
    By default each centre is a mean of three rows. Exact centres are slower. They predict better
    on small tables with little noise, and where near copies of rows carry the signal.
cv : int, splitter or iterable of splits, optional
    How to hold rows out, as in scikit-learn. By default, rows are held out in eight folds, each
    with its copies. The groups, times or entities of a table are held out in five folds.
time_limit : float, optional
    Seconds. A large table is fitted on as many random rows as the time allows. Members that do not
    finish are left out. Encoding, the linear member, estimators and the intervals are never cut
    short.
random_state : int, RandomState or None, default=0
    Seeds the folds, the networks, and the batches on which the members learn.
verbose : bool or callable, default=False
    Whether to show a progress bar. A function is called with what is being done, and the share of
    the fit that is finished.""",
    "arguments": """\
sample_weight : array-like of shape (n_samples,) or str, optional
    Non-negative weights of the rows, in the fit and in the held-out loss, or the name of a column
    of them. That column is then not used to predict.
groups : array-like of shape (n_samples,) or str, optional
    Labels of rows that must be held out together, or the name of a column of them. That column is
    then not used to predict.
times : array-like of shape (n_samples,) or str, optional
    Dates or numbers, or the name of a column of them. Rows are then held out in five periods, each
    predicted from the rows before it.""",
    "attributes": """\
members_ : dict
    The fitted members, by name. An estimator is named by its class, and is a fitted clone. Any
    other member is kept only if it has some weight.
estimator_ : estimator
    The only member, if `models` is one estimator. It has ``stop_``, ``rule_`` and ``coef_``.
leaderboard_ : DataFrame
    Each member's ``held_out_loss``, ``weight`` and ``seconds``, with the best first.
model_weights_ : Series
    The leaderboard's weights. They are not negative, and add up to one.
held_out_loss_ : float
    The loss of `held_out_predictions_`, for rows that are as new as any may be. If errors drift
    with a date, it is that of the later half of the rows, which were forecast.
held_out_rows_ : str
    A sentence that says which rows were held out, and why.
entity_ : column name or None
    The column that was found to say whom each row is about, such as a patient.
importances_ : Series
    For each column, largest first: how much the held-out loss rises when the column is shuffled,
    as a share of a constant prediction's loss. It is computed when it is first read.
importances_std_ : Series
    Their standard errors.
interactions_ : Series
    For each pair of the 20 leading columns, strongest first: the share of the prediction's variance
    that they hold beyond their single effects. With a deviance, and in a rating table, that is the
    variance of its logarithm. For classes it is that of the log odds.
column_types_ : dict
    How each column was read: "number", "category", "text", "date", "time of day", "vector" or
    "set aside".
set_aside_ : dict
    Each column that is not used, with the reason.
diagnostics_ : list of Diagnostic
    The warnings of the fit, such as a column that gives the target away.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of str
    Their names, if they all are text.""",
}
