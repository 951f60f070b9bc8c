# Times one R peer on times to an event. survival.py calls it as
#   Rscript survival.R PEER FILE TREES
# The last line printed is the median CPU seconds, without loading packages or data.

arguments <- commandArgs(trailingOnly = TRUE)
frame <- read.csv(arguments[2])
package <- switch(arguments[1], coxph = "survival", forest = "grf")
suppressPackageStartupMessages(library(package, character.only = TRUE))

peer <- switch(arguments[1],
  coxph = function() coxph(Surv(y, event) ~ ., data = frame),
  forest = function() {
    causal_survival_forest(as.matrix(frame[grep("^z", names(frame))]), frame$y, frame$x,
                           frame$event, target = "survival.probability", horizon = 1,
                           num.trees = as.integer(arguments[3]), num.threads = 1)
  }
)
cpu_seconds <- function() sum(system.time(peer())[c("user.self", "sys.self")])
runs <- cpu_seconds()
if (runs < 2) runs <- replicate(7, cpu_seconds())
cat("\n", median(runs), "\n")
