in_r <- function(data) list(estimate = mean(data$y), se = sd(data$y) / sqrt(nrow(data)))
