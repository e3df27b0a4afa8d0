"""The tuned numbers of the judges, the search and the explanation, each with its reason.

The priors of the three statistical models stand with those models: `count_model.py`, `level_model.py` and `drift.py`.
Log-odds are natural logarithms. Each section names the tests that depend on its numbers. Those that only a rare
history reaches have a case each in tests/test_tuning.py. A few, mostly limits on effort, have no test.
"""

# --- Runs and seeds. tests/benchmarks/test_calibration.py holds these to the error rate and to the share found.

# The fewest values that have a spread and a median that one outlier does not move.
FEWEST_SEEDS = 3
# Runs of each end after which a noisy number is given up: "no difference" then costs under 60 runs.
MOST_SEEDS = 29
# A version is untestable after so many runs, and so many more for each that was usable.
UNUSABLE_RUNS, RUNS_PER_USABLE = 8, 4
# A bad end that keeps exiting with 125 is given up after so many runs.
MOST_SKIPPED_RUNS = 100
# Ends that seldom pass at the same seed are given up after so many.
MOST_RUNS_FOR_PAIRS = 40
# A "no difference" excludes a crash in this share of runs. At 95% that takes 11 clean runs.
EXCLUDED_CRASH_RATE = 0.25
# Quicker runs are not worth stopping early, or repeating less often.
SECONDS_WORTH_SAVING = 2.0

# --- Shares of the allowed error, which is 1 - confidence.

# The first number gets most, since it is the likeliest symptom.
FIRST_ERROR_SHARE = 0.7
# Each pair of versions inside the range is one more chance of a false alarm.
SECOND_CHANGE_ERROR_SHARE = 0.2
# Stand-ins are a second chance for the ends to differ by accident.
STAND_IN_ERROR_SHARE = 0.2
# A search stops at this share. The rest is room for what its model leaves out.
SEARCH_ERROR_SHARE = 0.5
# Less for a flaky crash: a streak of crashes overstates their rate, and with it what a pass proves.
FLAKY_ERROR_SHARE = 0.15
# The chance of a drift may take this much before a release is named.
DRIFT_ERROR_SHARE = 0.5
# Under --all: two sides to a change, and about two changes to a history.
ERROR_SHARE_OF_A_FLIP = 0.25

# --- Noisy numbers. Calibration, and tests/judges/test_noise.py.

# A version is bad from a third of the way to the bad end: half a regression is still one.
BAD_FROM = 1 / 3
# In spreads between seeds: what a "no difference" excludes of the first number, and of each other.
FIRST_SHIFT_TO_EXCLUDE, OTHER_SHIFT_TO_EXCLUDE = 0.75, 1.5
# An interval is widened by this over the number of seeds, for Student's t and for looking after every run.
FEW_SEEDS_WIDENING = 4
# In standard errors. The ends are not called alike while a shift looks so clear.
EMERGING_ERRORS = 2.5
# A Bayes factor of 3 is the usual least evidence that counts. With it the answer is "cannot tell", not "alike".
EVIDENCE_FOR_DOUBT = 3
# It takes so many times the usual evidence to stop at a few seeds, if no search will check the result.
FINAL_CAUTION = 10
# Values of one end that span this ratio are compared by their logarithms, as a diverging loss needs.
LOG_SCALE_RATIO = 30
# A value with no more decimals ties easily. Beside other random numbers, any one value has to tie at this many seeds.
COARSE_DECIMALS, SEEDS_FOR_A_COARSE_VALUE = 2, 5
# Three runs say almost nothing of the noise, so only a shift of this share of the level is followed up.
SHIFT_SEEN_IN_THREE_RUNS = 0.25
# A mixture is like a version within so many of its ranges or this share of its level: its few runs understate noise.
ALIKE_SPREADS, ALIKE_SHARE = 6, 0.1
# The least noise of a time and of a peak memory, as ratios. A few runs on an idle machine can show less.
COST_NOISE = {"time": 0.01, "memory": 0.004}

# --- The shapes of curves. tests/judges/test_whole_run.py. "Effects" are multiples of --min-effect.

# A series with so many points is a curve; a training; and enough for a trend and a scatter.
POINTS_OF_A_CURVE, POINTS_OF_A_TRAINING, POINTS_FOR_A_SHAPE = 3, 5, 8
# An accuracy near its ceiling is bad once its errors grow by 20%, but never for less than 0.01 of a point.
ERROR_RATE_EFFECTS, LEAST_ACCURACY_SHIFT = 10, 1e-4
# Convergence has to be 20% slower, and by two logging intervals: the step at which it arrives is coarse.
STEPS_EFFECTS, STEPS_NOISES = 10, 4
# That step is never known better than to this share of the run.
STEPS_NOISE_SHARE = 0.01
# A curve has a pace only if it gains so many scatters, and this share of its size.
PROGRESS_SCATTERS, PROGRESS_SHARE = 8, 0.1
# It has arrived once this share of its progress is left. Anything nearer is decided by noise.
PROGRESS_LEFT = 0.05
# A loss often falls by about 1, which would otherwise be rounded to another decimal from one run to the next.
PROGRESS_ROUNDING = 0.9
# The area moves with the first few steps, which are the noisiest, so it has to move 5%.
AREA_EFFECTS = 2.5
# Added before the logarithm, as a share of the curve's size, so that a loss of 0 does not decide the area.
AREA_OFFSET = 1e-4
# As shares of a curve's final level: a spike and a scatter that nobody would call a regression.
TRIVIAL_EXCURSION, TRIVIAL_ROUGHNESS = 0.1, 0.02
# Far below trivial, all curves count as equally calm. The least noise keeps such ties from looking certain.
INSTABILITY_FLOOR, INSTABILITY_NOISE = 0.25, 0.02
# Logging intervals within this ratio are the same interval, counted another way.
SAME_STRIDE_RATIO = 1.2
# Ends that log at different steps may also end this share of the run apart.
LAST_STEP_SLACK = 0.2

# --- Events and divergence. Calibration's rows of crashes and of divergence.

# Runs of each end after which an event is called too rare.
MOST_RUNS_FOR_AN_EVENT = 25
# It takes four crashes in all, and no pass, to show that a crash is not flaky. A neighbour has the rest as passes.
CRASHES_IN_ALL, RUNS_OF_BOTH_NEIGHBOURS = 4, 6
# Of a flaky crash: the last good version passes at least so often, even if the rate seems to be higher than this.
PASSES_IF_FLAKY, HIGHEST_FLAKY_RATE = 4, 0.9
# It passes until a bad version would have done so with only this chance.
CHANCE_OF_A_FALSE_PASS = 0.002
# Two messages that share this many of their words are one failure: a reworded clause, but not another short message.
SAME_MESSAGE_WORDS = 0.85
# A run has exploded at so many times a healthy one's largest value, which is taken to be no less than this.
EXPLOSION, LEAST_HEALTHY_EXTENT = 9, 1e-3
# An outlier lies so many deviations, and this share of the level, from the others. Normal noise never does.
OUTLIER_DEVIATIONS, OUTLIER_SHARE = 8.0, 0.15
# Healthy values that span this ratio are skewed, so their outliers are found by logarithms.
OUTLIER_LOG_RATIO = 3
# With fewer runs, an outlier may be one that the good end has not drawn yet.
RUNS_FOR_AN_OUTLIER = 8
# What differs at no more than this share of the seeds is a stray value, and not the symptom.
SHARE_OF_SEEDS_THAT_DIFFER = 1 / 3

# --- Seeds that the repro sets itself, and repeats. tests/judges/test_noise.py.

# A symptom belongs to the repro's own seed once so many others are identical; or so many, if they are only alike.
OTHER_SEEDS, CLEAN_OTHER_SEEDS = 4, 10
# At that seed the gap has to be so many times the usual one at the others.
OWN_SEED_GAPS = 8
# Runs of each end at one seed that show lost reproducibility, and that do if a result has few possible values.
REPEATS, REPEATS_IF_COARSE = 4, 9
# No version is repeated more often, however few values its result has.
MOST_REPEATS = 14
# With this many results, two runs do not agree on all of them by chance.
FEW_RESULTS = 8
# Over so many seeds, independent numbers reach this rank correlation once in 5,000 times.
SEEDS_FOR_A_RELATION, RELATED_RANKS = 11, 0.91
# A correlation that only a change of scale or offset gives.
EXACT_LINE = 0.9999
# Where a generator is out of reach, other draws may move a number by this share.
CHANGE_BY_OTHER_DRAWS = 0.1
# A curve needs three points a quarter to show its scatter. Other draws then move a quarter, and a point, by so many.
POINTS_FOR_SCATTER, SHIFT_IN_SCATTERS, SPIKE_IN_SCATTERS = 12, 2, 6

# --- Printed output. tests/judges/test_noise.py and test_whole_run.py.

# A number with so many digits does not repeat by chance, as a clock's `0.02` does.
FINE_DIGITS = 3
# Numbers that start within this share of each other are a result with noise in it. No clock is so steady.
NEARLY_REPEATS = 0.01
# A clock in a quick run shows up to five of its last digit. The half allows for the division's rounding.
FEW_CLOCK_TICKS = 5.5
# A line counts as a known one if it has this share of its other tokens, so that a new word does not unmask an id.
SAME_LINE = 0.7
# Of one print site's numbers, so many are compared in full and so many screened. Each costs a share of the error.
MOST_NUMBERS_A_SITE, MOST_SCREENED_A_SITE = 6, 200
# Of those screened, so many are compared. They need so many seeds, since class labels tie by chance at fewer.
MOST_SINGLE_VALUES_COMPARED, SEEDS_FOR_A_SINGLE_VALUE = 3, 8
# In standard deviations. One that looks so different is worth those seeds.
SINGLE_VALUE_SURPRISE = 2.3
# A shorter list repeats by chance.
SHORTEST_LIST = 3
# With a coarser last digit than 0.01, fewer digits are more likely a round value than another format.
COARSEST_FORMAT = 0.011
# A series may have been renamed if its name is so similar (`val_loss`, `valid_loss`), or its values are so near.
SIMILAR_NAMES, NEAR_VALUES = 0.6, 0.85
# A share and a percentage are one series if they lie within this ratio once converted.
SAME_UNIT_RATIO = 3
# A "no difference" mentions a cost whose runs are this ratio apart, and so many standard deviations.
COST_RATIO, COST_SURPRISE = 1.3, 3.0
# In seconds and MB. Starting Python varies by less.
LEAST_COST_TO_MENTION = {"time": 0.1, "memory": 5}

# --- The search. Calibration, and tests/search/test_planner.py.

# Log-odds at which an earlier version has to be cleared or confirmed, and at which a later one has changed back.
SUSPICIOUS_ODDS, CHANGED_BACK_ODDS = 1.0, -1.5
# With lower log-odds, a release is shown as neither good nor bad.
ODDS_OF_A_MARK = 0.5
# In standard errors: a neighbour this far from its own end hints at a second change.
UNLIKE_ERRORS = 3.5
# A version is between the ends once so many runs put it so many standard errors from both.
RUNS_FOR_A_MIDDLE_LEVEL, MIDDLE_LEVEL_ERRORS = 5, 3.0
# More boundaries would be a list that nobody reads, and would spend the runs.
MOST_BOUNDARIES = 6
# A step under this share of its level is small. It yields to one twice as large, and is not searched beside ten times.
SMALL_STEP, DWARFED, NOT_WORTH_A_SEARCH = 0.2, 0.5, 0.1
# So many small steps are a drift. Three could still be three faults.
STEPS_OF_A_DRIFT = 4
# So is a ramp that is this likely after so many runs. Fewer say too little of the noise.
SURE_OF_A_DRIFT, RUNS_FOR_A_DRIFT = 0.98, 20
# When the runs are spent, no range is given if a drift is likelier than this.
DRIFT_THAT_VOIDS_A_RANGE = 0.1
# Under --all, a release that so many runs leave in doubt is left so.
MOST_RUNS_TO_SETTLE = 12
# A running trial is cancelled once its version is new, or old, but for this chance.
RULED_OUT = 1e-3
# Releases that cannot be tested come in stretches: the chance that the next one cannot either.
NEXT_IS_UNTESTABLE = 0.75
# Near such a stretch a split may leave this share on one side, to stay clear of it.
MOST_UNEVEN_SPLIT = 0.8
# A spare slot goes only to a run that tells this share of what the best one does.
LEAST_USEFUL_GAIN = 0.05

# --- Saving time. tests/search/test_saving_time.py and test_borrowing.py.

# The download speed that is assumed, and that no measurement exceeds.
BYTES_PER_SECOND = 40e6
# A smaller download is mostly the time to resolve and install.
BYTES_TO_MEASURE_BANDWIDTH = 50 * 10**6
# An environment that was ready within this time was in the cache, and says nothing of the time to build one.
SECONDS_IF_BUILT = 0.5
# After a search of a few seconds, the audit still gets the time for a few builds.
LEAST_AUDIT_SECONDS = 120.0
# From this mean duration on, a comparison's runs share idle cores, though the last few may turn out needless.
SLOW_RUN_SECONDS = 1.0
# A build waits for the index half of its time, so it takes two to keep a core busy beside the run.
AUDIT_BUILDS_AHEAD = 2
# Two curves have parted at this relative gap, which is beyond rounding. A few more points are watched after that.
CURVES_PART, POINTS_AFTER_PARTING = 1e-3, 2
# Both neighbours run again in full, so a stop must come in the first third of the steps, and save 30% of the time.
LATEST_STOP, MOST_SHARE_OF_A_RUN = 1 / 3, 0.7
# Full runs of the versions that early stops point at, after which the ordinary search takes over.
RUNS_TO_CHECK_A_GUIDE = 4
# A version gets its own environment once it is this likely to be a neighbour, or has had so many borrowed runs.
LIKELY_NEIGHBOUR, MOST_BORROWED_RUNS = 0.9, 3
# So many failures that no release showed in its own environment make the borrowed build a suspect.
FAILURES_THAT_BLAME_A_BUILD = 3
# A borrowed run of a neighbour has to be repeated, which costs more than the download beyond so many seconds.
LONGEST_RUN_TO_BORROW = 120.0

# --- Prefixes of a long training. tests/search/test_prefixes.py.

# Curves have parted once so many samples in a row lie on one side. Batches are noisy, and fewer do so by chance.
POINTS_APART = 4
# A prefix is so many times as long as it took one seed to show the difference, since others may take longer.
PREFIX_MARGIN = 2
# And it gives at least so many points, so that its last quarter has a mean.
POINTS_OF_A_PREFIX = 20
# The lengths that are offered.
ROUND_LENGTHS = tuple(int(digit * 10**power) for power in range(12) for digit in (1, 2, 5))

# --- The explanation. Calibration's rows of culprits, and tests/explain.

# Log-odds at which a mixture's side may steer. More for an event: halving never returns to what it has cleared.
STEERING_ODDS, FLAKY_ODDS = 2.5, 4.0
# A mixture that so many runs leave in doubt is like neither side.
MOST_RUNS_OF_A_MIXTURE = 8
# A mixture may deadlock. It gets so many seconds, and so many times the longest real run.
MIXTURE_SECONDS, MIXTURE_SLOWDOWN = 60, 10
# Runs that may be wasted get this share of the slots, or two. Of four slots, all would cost 20% more runs.
SLOTS_FOR_GUESSES = 0.5
# And only while this share of a budget is left, so that they cost no answer.
BUDGET_KEPT_FROM_GUESSES = 0.5
# Mixtures that may fail to run before halving is given up. Pins are mixed so that they install; hunks often do not run.
PIN_PATIENCE, FILE_PATIENCE, HUNK_PATIENCE = 3, 4, 12
# More files say no more than the package does.
MOST_FILES_TO_NAME = 10
# More hunks that do not run apart cannot be separated within the default budget.
MOST_HUNKS_TO_SEPARATE = 60
# Of packages that cannot be installed apart, so many are tried. Each costs a search of its own.
MOST_INSEPARABLE = 3
# So often may the blame pass from a pin to one that moved along with it.
MOST_PIN_ROUNDS = 3
# A safe lock that holds back more pins is no help.
MOST_PINS_AT_FAULT = 5
# A branch within a branch within a branch is as deep as projects go.
MOST_NESTED_MERGES = 3
# For the latest release and the main branch: enough to confirm both.
RECHECK_RUNS = 10

# --- The diagnosis. tests/explain/test_diagnosis.py.

# A traced pair, one more run if recording calls hid the symptom, two closer looks, and a check that the run repeats.
DIAGNOSIS_RUNS = 8
# The lines may not have these of --explain-runs: enough for a diagnosis without a closer look.
RUNS_KEPT_FOR_A_DIAGNOSIS = 4
# The steps of a closer look. The sample leaves gaps of an eighth, so two looks find the step among 130,000.
STEPS_OF_A_CLOSER_LOOK = 128
