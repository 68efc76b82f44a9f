# Writes bnlearn.rds and bnlearn.rda: Rscript bnlearn.R
library(bnlearn)
a <- c("a0", "a1")
b <- c("b0", "b1", "b2")
first <- c(0.1, 0.4, 0.2, 0.45, 0.3, 0.6)
net <- custom.fit(model2network("[A][B][C|A:B][X][Y|A:B:X][N]"), list(
  A = array(c(0.25, 0.75), 2, list(A = a)),
  B = array(c(0.2, 0.3, 0.5), 3, list(B = b)),
  C = array(rbind(first, 1 - first), c(2, 2, 3), list(C = c("c0", "c1"), A = a, B = b)),
  N = array(c(0.5, 0.5), 2, list(N = as.character(1:2))),
  X = list(coef = c("(Intercept)" = -1.5), sd = 4),
  Y = list(coef = matrix(as.numeric(1:12), 2, dimnames = list(c("(Intercept)", "X"), NULL)), sd = (1:6) / 2)
))
saveRDS(net, "bnlearn.rds")
other <- list(1:10, compiler::cmpfun(function(x) for (i in x) if (i > 1) print(i + 1)))
save(other, net, file = "bnlearn.rda", compress = "xz")
