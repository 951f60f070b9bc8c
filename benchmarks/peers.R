# Times one R peer. peers.py calls it as
#   Rscript peers.R PEER FILE ROWS SIZE SEED PACKAGE
# FILE holds doubles column by column: the outcome, the treatment, the covariates and, for
# times to an event, its flag. SIZE is how many trees a forest grows, or how many subsets an
# enumerating peer scores, or 0 for a stochastic search.
# The last line printed is the median CPU seconds, without loading packages or data.

arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[3])
subsets <- trees <- as.integer(arguments[4])
set.seed(as.integer(arguments[5]))

values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), nrow = rows)
if (arguments[1] %in% c("coxph", "causal_survival_forest")) {
  event <- values[, ncol(values)]
  values <- values[, -ncol(values)]
}
covariates <- ncol(values) - 2
colnames(values) <- c("y", "x", paste0("z", seq_len(covariates)))
y <- values[, 1]
predictors <- values[, -1]
design <- cbind(intercept = 1, predictors)
frame <- as.data.frame(values)
delayedAssign("graded", transform(frame, y = ordered(y)))

bas <- function(...) {
  BAS::bas.glm(y ~ ., data = frame, family = binomial(), include.always = ~x,
               betaprior = BAS::robust(rows), laplace = TRUE, ...)
}

# A search makes 1,000 sweeps, a fifth of mombf's default, which favours mombf.
mombf <- function(...) {
  options <- list(y = y, x = design, family = "binomial", includevars = 1:2, niter = 1000,
                  enumerate = subsets > 0, verbose = FALSE, ...)
  if (subsets > 0 && subsets < 2^covariates) {
    options$models <- cbind(TRUE, TRUE, matrix(runif(subsets * covariates) < 0.5, subsets))
  }
  do.call(mombf::modelSelection, options)
}

# The treatment is an ordinary candidate for FBED: forcing it in leaves MXM's fast first pass.
fbed <- function(outcome, test) MXM::fbed.reg(outcome, predictors, test = test, threshold = 0.001)

peer <- switch(arguments[1],
  bas = function() bas(method = "BAS", n.models = subsets),
  bas_mcmc = function() bas(method = "MCMC"),
  mombf_laplace = function() mombf(method = "Laplace"),
  mombf_ala = function() mombf(method = "ALA", priorCoef = mombf::zellnerprior(tau = rows)),
  bma = function() {
    BMA::bic.glm(predictors, y, glm.family = binomial(),
                 prior.param = c(1, rep(0.5, covariates)))
  },
  spike_slab = function() {
    prior <- BoomSpikeSlab::LogitZellnerPrior(
      design, y, prior.inclusion.probabilities = c(1, 1, rep(4 / covariates, covariates)))
    BoomSpikeSlab::logit.spike(y ~ ., niter = 1000, data = frame, prior = prior, ping = 0)
  },
  fbed = function() fbed(y, "testIndLogistic"),
  fbed_ordinal = function() fbed(graded$y, "testIndOrdinal"),
  clm = function() ordinal::clm(y ~ ., data = graded),
  polr = function() MASS::polr(y ~ ., data = graded, Hess = TRUE),
  coxph = function() survival::coxph(survival::Surv(y, event) ~ ., data = frame),
  causal_forest = function() {
    grf::causal_forest(predictors[, -1], y, predictors[, 1], num.trees = trees, num.threads = 1)
  },
  causal_survival_forest = function() {
    grf::causal_survival_forest(predictors[, -1], y, predictors[, 1], event, horizon = 1,
                                target = "survival.probability", num.trees = trees, num.threads = 1)
  }
)

suppressPackageStartupMessages(library(arguments[6], character.only = TRUE))
cpu_seconds <- function() sum(system.time(peer())[c("user.self", "sys.self")])
runs <- cpu_seconds()
if (runs < 2) {
  runs <- cpu_seconds()  # the first call warmed up
  while (sum(runs) < 1 && length(runs) < 15) runs <- c(runs, cpu_seconds())
}
cat("\n", median(runs), "\n")
