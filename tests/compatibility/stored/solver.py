import numpy as np

import chol_conformance


@chol_conformance.target(dtypes=["float32", "float64"], failure="raises", non_finite="undefined")
def wrong_when_upper(a, upper):
    return np.linalg.cholesky(a, upper=upper) * (2 if upper else 1)
