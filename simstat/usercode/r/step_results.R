# Encodes the result of a shared step as JSON, for step_results.py. server.R sources this file.
encode_step_result <- function(x, should_convert) {
  if (is.null(x)) return("null")
  bytes <- as.integer(serialize(x, NULL, xdr = FALSE))
  hexadecimal <- rawToChar(charToRaw("0123456789abcdef")[rbind(bytes %/% 16L, bytes %% 16L) + 1L])
  items(c(paste0("\"", hexadecimal, "\""), if (should_convert) describe_value(x) else "null"))
}

restore_step_result <- function(x) {
  if (inherits(x, "simstat_serialised")) unserialize(unclass(x)) else x
}

# The type and values of `x`, or null if Python has no equivalent, as for a function or a formula.
describe_value <- function(x) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (inherits(x, "difftime")) units(x) <- "secs"
  classes <- c("data.frame", "factor", "Date", "POSIXct", "difftime")
  type <- c(classes[inherits(x, classes, which = TRUE) > 0], typeof(x))[1]
  if (!type %in% c(classes, "list", "character", "logical", "integer", "double")) return("null")
  values <- if (is.list(x)) {
    vapply(unclass(x), describe_value, "")
  } else if (is.character(x)) {
    ifelse(is.na(x), "null", quoted(x))
  } else {
    numbers(unclass(x))
  }
  node <- c(type = quoted(type), values = items(values))
  keys <- if (is.list(x)) names(unclass(x))
  has_keys <- length(keys) && all(nzchar(keys)) && !anyDuplicated(keys)
  if (has_keys || is.data.frame(x)) node[["names"]] <- items(quoted(make.unique(names(x))))
  if (is.atomic(x) && length(dim(x)) > 1) node[["shape"]] <- items(dim(x))
  if (is.factor(x)) node <- c(node, levels = items(quoted(levels(x))), ordered = +is.ordered(x))
  entries(names(node), node)
}
