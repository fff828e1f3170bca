library(survival)

cox <- function(data) {
  fit <- coxph(Surv(time, event) ~ treated, data)
  list(estimate = coef(fit), se = sqrt(vcov(fit)))
}
