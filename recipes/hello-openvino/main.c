// main.cpp's inference through the C API, which any compiler can link to.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openvino/c/openvino.h>

#define ROW "<dim>1</dim><dim>3</dim></port>"
#define SQUARE "<dim>3</dim><dim>3</dim></port>"

static const char model_text[] =
    "<net name='hello' version='11'><layers>"
    "<layer id='0' name='x' type='Parameter' version='opset1'><data shape='1,3' element_type='f32'/>"
    "<output><port id='0' precision='FP32'>" ROW "</output></layer>"
    "<layer id='1' name='W' type='Const' version='opset1'><data shape='3,3' element_type='f32' offset='0' size='36'/>"
    "<output><port id='0' precision='FP32'>" SQUARE "</output></layer>"
    "<layer id='2' name='xW' type='MatMul' version='opset1'><data transpose_a='false' transpose_b='false'/>"
    "<input><port id='0'>" ROW "<port id='1'>" SQUARE "</input>"
    "<output><port id='2' precision='FP32'>" ROW "</output></layer>"
    "<layer id='3' name='relu' type='ReLU' version='opset1'><input><port id='0'>" ROW "</input>"
    "<output><port id='1' precision='FP32'>" ROW "</output></layer>"
    "<layer id='4' name='y' type='Result' version='opset1'><input><port id='0'>" ROW "</input></layer>"
    "</layers><edges>"
    "<edge from-layer='0' from-port='0' to-layer='2' to-port='0'/>"
    "<edge from-layer='1' from-port='0' to-layer='2' to-port='1'/>"
    "<edge from-layer='2' from-port='2' to-layer='3' to-port='0'/>"
    "<edge from-layer='3' from-port='1' to-layer='4' to-port='0'/>"
    "</edges></net>";

static void check(ov_status_e status) {
    if (status != OK) {
        const char* cause = ov_get_last_err_msg();
        fprintf(stderr, "hello-openvino: %s\n", cause ? cause : ov_get_error_info(status));
        exit(1);
    }
}

static ov_tensor_t* tensor_around(void* data, ov_element_type_e type, int64_t rank, int64_t* dimensions) {
    ov_tensor_t* tensor;
    check(ov_tensor_create_from_host_ptr(type, (ov_shape_t){rank, dimensions}, data, &tensor));
    return tensor;
}

int main(void) {
    float input[] = {1, 2, 3}, output[3], weights[] = {1, -1, 2, 2, -1, 5, 3, -1, 10};
    const float expected[] = {14, 0, 42};
    ov_tensor_t* bytes = tensor_around(weights, U8, 1, (int64_t[]){sizeof weights});
    ov_tensor_t* x = tensor_around(input, F32, 2, (int64_t[]){1, 3});
    ov_tensor_t* y = tensor_around(output, F32, 2, (int64_t[]){1, 3});

    ov_version_t version;
    ov_core_t* core;
    ov_model_t* model;
    ov_compiled_model_t* compiled;
    ov_infer_request_t* request;
    check(ov_get_openvino_version(&version));
    check(ov_core_create(&core));
    check(ov_core_read_model_from_memory_buffer(core, model_text, strlen(model_text), bytes, &model));
    check(ov_core_compile_model(core, model, "CPU", 0, &compiled));
    check(ov_compiled_model_create_infer_request(compiled, &request));
    check(ov_infer_request_set_input_tensor(request, x));
    check(ov_infer_request_set_output_tensor(request, y));
    check(ov_infer_request_infer(request));

    const int right = output[0] == expected[0] && output[1] == expected[1] && output[2] == expected[2];
    printf("OpenVINO %s\nrelu([1 2 3] W) = %g %g %g, %s\n", version.buildNumber, output[0], output[1], output[2],
           right ? "as expected" : "which is WRONG");

    ov_infer_request_free(request);
    ov_compiled_model_free(compiled);
    ov_model_free(model);
    ov_core_free(core);
    ov_version_free(&version);
    ov_tensor_free(y);
    ov_tensor_free(x);
    ov_tensor_free(bytes);
    return !right;
}
