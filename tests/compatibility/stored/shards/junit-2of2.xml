<?xml version='1.0' encoding='utf-8'?>
<testsuites name="chol-conformance" tests="2" failures="1" errors="0" skipped="0">
  <testsuite name="solver.py:wrong_when_upper" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="solver.py:wrong_when_upper" name="wishart/n2/single/float64/upper/c">
      <failure type="accuracy" message="observed max |L L^H - A|_ij / (u sqrt(a_ii a_jj)) = 2.7e+16; expected at most 13.7 (accuracy)">observed max |L L^H - A|_ij / (u sqrt(a_ii a_jj)) = 2.7e+16; expected at most 13.7 (accuracy)
chol-conformance replay wishart/n2/single/float64/upper/c --target solver.py:wrong_when_upper</failure>
    </testcase>
    <testcase classname="solver.py:wrong_when_upper" name="wishart/n3/single/float64/lower/c" />
  </testsuite>
</testsuites>