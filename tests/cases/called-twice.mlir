// Inlining gives each op of `@gate` the location of a call as well as its own.
func.func @main(%in: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %once = func.call @gate(%in) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("early")
  %twice = func.call @gate(%once) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("late")
  return %twice : tensor<2x3xf32>
}
func.func private @gate(%in: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %open = "tf.Sigmoid"(%in) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("open")
  %out = "tf.Tanh"(%open) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("out")
  return %out : tensor<2x3xf32>
}
