// Runs y = relu(x W) on the CPU and checks the answer.

#include <iostream>
#include <memory>
#include <vector>

#include <openvino/op/constant.hpp>
#include <openvino/op/matmul.hpp>
#include <openvino/op/parameter.hpp>
#include <openvino/op/relu.hpp>
#include <openvino/openvino.hpp>

namespace op = ov::op::v0;

static std::shared_ptr<ov::Model> make_model() {
    const auto x = std::make_shared<op::Parameter>(ov::element::f32, ov::Shape{1, 3});
    const auto weights =
        op::Constant::create(ov::element::f32, ov::Shape{3, 3}, {1, -1, 2, 2, -1, 5, 3, -1, 10});
    const auto y = std::make_shared<op::Relu>(std::make_shared<op::MatMul>(x, weights));
    return std::make_shared<ov::Model>(ov::OutputVector{y}, ov::ParameterVector{x});
}

int main() try {
    std::vector<float> input{1, 2, 3};
    const std::vector<float> expected{14, 0, 42};

    ov::Core core;
    ov::InferRequest request = core.compile_model(make_model(), "CPU").create_infer_request();
    request.set_input_tensor(ov::Tensor(ov::element::f32, ov::Shape{1, 3}, input.data()));
    request.infer();
    ov::Tensor tensor = request.get_output_tensor();
    const std::vector<float> output(tensor.data<float>(), tensor.data<float>() + tensor.get_size());

    std::cout << "OpenVINO " << ov::get_openvino_version().buildNumber << "\nrelu([1 2 3] W) =";
    for (const float value : output) {
        std::cout << ' ' << value;
    }
    std::cout << (output == expected ? ", as expected\n" : ", which is WRONG\n");
    return output == expected ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << "hello-openvino: " << error.what() << '\n';
    return 1;
}
