#ifdef _WIN32
#include <openvino/c/openvino.h>

// MinGW can link only to the C API. The question makes OpenVINO load its plug-in for the CPU.
extern "C" bool Works() {
  ov_core_t* core;
  char* name;
  return ov_core_create(&core) == OK && ov_core_get_property(core, "CPU", "FULL_DEVICE_NAME", &name) == OK;
}
#else
#include <openvino/op/parameter.hpp>
#include <openvino/op/relu.hpp>
#include <openvino/runtime/core.hpp>

// Runs a real inference, on the CPU whatever the default device is.
extern "C" bool Works() {
  const auto x = std::make_shared<ov::op::v0::Parameter>(ov::element::f32, ov::Shape{2});
  const auto y = std::make_shared<ov::op::v0::Relu>(x);
  const auto model = std::make_shared<ov::Model>(ov::OutputVector{y}, ov::ParameterVector{x});
  ov::Core core;
  ov::InferRequest request = core.compile_model(model, "CPU").create_infer_request();
  float input[] = {-1, 2};
  request.set_input_tensor(ov::Tensor(ov::element::f32, ov::Shape{2}, input));
  request.infer();
  ov::Tensor output = request.get_output_tensor();
  return output.data<float>()[0] == 0 && output.data<float>()[1] == 2;
}
#endif
