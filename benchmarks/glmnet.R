# cv.glmnet at its defaults, for paths.py. Each line of input is MODEL L1_RATIO N P CORRELATION
# SECONDS, and is answered with the CPU seconds for each replication in a loop of about that long.
suppressMessages(library(glmnet))
set.seed(1)

replicate_once <- function(model, alpha, n, p, rho) {
  x <- sqrt(1 - rho) * matrix(rnorm(n * p), n) + sqrt(rho) * rnorm(n)
  eta <- drop(x[, 1:5] %*% c(3, 1.5, 2, -1, 0.5))
  logistic <- model == "logistic"
  y <- if (logistic) rbinom(n, 1, plogis(eta)) else eta + 2 * rnorm(n)
  family <- if (logistic) "binomial" else "gaussian"
  suppressWarnings(cv.glmnet(x, y, family = family, alpha = alpha))
}

cpu <- function() sum(proc.time()[c("user.self", "sys.self")])

for (model in rep(c("linear", "logistic"), 3)) replicate_once(model, 1, 100, 10, 0) # warms R up
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  given <- type.convert(as.list(strsplit(line, " ")[[1]]), as.is = TRUE)
  began <- cpu()
  count <- 0
  while (count == 0 || cpu() - began < given[[6]]) {
    do.call(replicate_once, given[1:5])
    count <- count + 1
  }
  cat((cpu() - began) / count, "\n")
  flush(stdout())
}
