# The peers in R. Rscript peers.R FUNCTION REPLICATIONS [ARGUMENT ...] prints CPU seconds and the
# workload's answer.
set.seed(1)

simdesign <- function(count) {
  Generate <- function(condition, fixed_objects) rnorm(condition$m)
  Analyse <- function(condition, dat, fixed_objects) {
    unbiased <- var(dat)
    c(mean = mean(dat), mle = unbiased * (condition$m - 1) / condition$m, unbiased = unbiased)
  }
  Summarise <- function(condition, results, fixed_objects) {
    SimDesign::bias(results, parameter = c(0, 1, 1))
  }
  SimDesign::runSimulation(
    SimDesign::createDesign(m = 20), count, Generate, Analyse, Summarise,
    verbose = FALSE, progress = FALSE, save = FALSE, seed = 1
  )$mle
}

# `count` cells of two methods. The answer is the mean over cells of n times the MSE of the mean.
simdesign_cells <- function(count, replications, min_n) {
  Generate <- function(condition, fixed_objects) rnorm(condition$n, condition$mu)
  Analyse <- function(condition, dat, fixed_objects) {
    c(mean = mean(dat), midrange = (min(dat) + max(dat)) / 2)
  }
  Summarise <- function(condition, results, fixed_objects) {
    c(
      bias = SimDesign::bias(results, parameter = condition$mu),
      rmse = SimDesign::RMSE(results, parameter = condition$mu)
    )
  }
  design <- SimDesign::createDesign(n = min_n + 0:9, mu = seq_len(ceiling(count / 10)))
  rows <- SimDesign::runSimulation(
    design, replications, Generate, Analyse, Summarise,
    verbose = FALSE, progress = FALSE, save = FALSE
  )
  mean(rows$n * rows$rmse.mean^2)
}

simsolve <- function(count) {
  Generate <- function(condition, fixed_objects) {
    list(x = rnorm(condition$n), y = rnorm(condition$n, 0.5))
  }
  Analyse <- function(condition, dat, fixed_objects) t.test(dat$x, dat$y, var.equal = TRUE)$p.value
  Summarise <- function(condition, results, fixed_objects) SimDesign::EDR(results, alpha = 0.05)
  mean(SimDesign::SimSolve(
    SimDesign::createDesign(n = NA, run = seq_len(count)), interval = c(10, 500), b = 0.8,
    generate = Generate, analyse = Analyse, summarise = Summarise, verbose = FALSE, save = FALSE
  )$n)
}

# `fit_model` maps x and y to the intercept and the slopes of the model that it selects.
chosen_test_error <- function(count, n, p, fit_model, ...) {
  w <- c(3, 1.5, 2, -1, 0.5, rep(0, p - 5))
  errors <- numeric(count)
  for (i in seq_len(count)) {
    x <- (matrix(rnorm(n * p), n) + rnorm(n)) * sqrt(0.5)
    y <- drop(x %*% w) + 2 * rnorm(n)
    fit <- fit_model(x, y, ...)
    off <- fit[-1] - w
    errors[i] <- 4 + 0.5 * (sum(off^2) + sum(off)^2) + fit[1]^2
  }
  mean(errors)
}

fit_glmnet <- function(x, y, ...) {
  as.numeric(coef(glmnet::cv.glmnet(x, y, nfolds = 10, ...), s = "lambda.min"))
}

# Returns one column of coefficients, intercept first, for each size from 0 to p.
fit_subset_path <- function(x, y, method) {
  p <- ncol(x)
  path <- matrix(0, p + 1, p + 1, dimnames = list(c("(Intercept)", colnames(x)), NULL))
  path[1, 1] <- mean(y)
  fits <- coef(leaps::regsubsets(x, y, nvmax = p, method = method), seq_len(p))
  for (size in seq_len(p)) path[names(fits[[size]]), size + 1] <- fits[[size]]
  path
}

fit_leaps <- function(x, y, method) {
  colnames(x) <- paste0("x", seq_len(ncol(x)))
  squared_errors <- 0
  for (test in split(seq_along(y), seq_along(y) %% 10)) {
    predictions <- cbind(1, x[test, ]) %*% fit_subset_path(x[-test, ], y[-test], method)
    squared_errors <- squared_errors + colSums((y[test] - predictions)^2)
  }
  fit_subset_path(x, y, method)[, which.min(squared_errors)]
}

best_subset <- function(count, n, p) chosen_test_error(count, n, p, fit_leaps, "exhaustive")

forward_stepwise <- function(count, n, p) chosen_test_error(count, n, p, fit_leaps, "forward")

# glmnet's ridge penalty is ours times the SD of y, which is about 5.6 here.
ridge <- function(count, n, p) {
  lambda <- 5.6 * 10^seq(3, -3, length.out = 100)
  chosen_test_error(count, n, p, fit_glmnet, alpha = 0, lambda = lambda)
}

lasso <- function(count, n, p) {
  chosen_test_error(count, n, p, fit_glmnet, lambda.min.ratio = if (p >= n) 1e-2 else 1e-3)
}

relaxed_lasso <- function(count, n, p) {
  chosen_test_error(count, n, p, function(x, y) {
    fit <- glmnet::cv.glmnet(x, y, nfolds = 10, relax = TRUE)
    as.numeric(coef(fit, s = "lambda.min", gamma = "gamma.min"))
  })
}

logistic <- function(count, n, p) {
  w <- c(0, 1, -1, 0.5, rep(0, p - 3))
  family <- binomial()
  mean(replicate(count, {
    x <- cbind(1, matrix(rnorm(n * p), n))
    glm.fit(x, rbinom(n, 1, plogis(x %*% w)), family = family)$coefficients[2]
  })) - 1
}

words <- commandArgs(trailingOnly = TRUE)
numbers <- as.list(as.integer(words[-1]))
invisible(do.call(words[1], c(max(1, numbers[[1]] %/% 20), numbers[-1]))) # loads the packages
spent <- system.time(answer <- do.call(words[1], numbers))
cat("\n", spent[["user.self"]] + spent[["sys.self"]], format(answer, digits = 15), "\n")
