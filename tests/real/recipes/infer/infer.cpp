// Runs mul_1.onnx, which multiplies a 3x2 matrix by 1 to 6, on 1 to 6.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  Ort::Env env;
  Ort::Session session(env, argv[1], Ort::SessionOptions{});
  std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  std::array<int64_t, 2> shape{3, 2};
  auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  auto input = Ort::Value::CreateTensor(memory, values.data(), values.size(), shape.data(), shape.size());
  const char *input_name = "X", *output_name = "Y";
  auto outputs = session.Run(Ort::RunOptions{}, &input_name, &input, 1, &output_name, 1);
  const float* output = outputs[0].GetTensorData<float>();
  for (size_t i = 0; i < values.size(); i++) std::cout << output[i] << (i + 1 < values.size() ? ' ' : '\n');
}
