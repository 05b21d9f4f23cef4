// Runs ONNX Runtime's sample model mul_1.onnx, which squares these numbers.

#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <filesystem>

int main(int, char** argv) {
  Ort::Env env;
  Ort::Session session(env, std::filesystem::path(argv[1]).c_str(), Ort::SessionOptions());
  float values[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {3, 2};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input = Ort::Value::CreateTensor(memory, values, 6, shape, 2);
  const char *x = "X", *y = "Y";
  const auto output = session.Run(Ort::RunOptions(), &x, &input, 1, &y, 1);
  for (int index = 0; index < 6; index++) std::printf("%g ", output[0].GetTensorData<float>()[index]);
}
