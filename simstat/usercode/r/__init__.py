"""Methods written in R. One Rscript process serves each file."""
