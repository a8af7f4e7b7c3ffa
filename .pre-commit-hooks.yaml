- id: clinic
  name: clinic check
  description: Says whether OpenCL kernels are valid and portable, in files of their own or in strings.
  entry: clinic check
  language: python
  files: (?i)\.(cl|clcpp|ocl|opencl|clh|c|cc|cpp|cxx|h|hh|hpp|hxx|cu|inc|py)$
  require_serial: true  # it uses all cores by itself
