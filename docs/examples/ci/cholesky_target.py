import numpy as np

import chol_conformance


# On a GPU, add device="cuda": `a` is then a CuPy array.
@chol_conformance.target(dtypes=["float32", "float64"], failure="raises", non_finite="undefined")
def cholesky(a, upper):
    return np.linalg.cholesky(a, upper=upper)
