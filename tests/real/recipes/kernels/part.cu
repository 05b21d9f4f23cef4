// Adds up those numbers below 2^20 that leave PART when divided by three.
template <int remainder>
__global__ void add_index(unsigned long long* sum) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index % 3 == remainder) atomicAdd(sum, index);
}

template <int remainder>
void add_part(unsigned long long* sum) {
  add_index<remainder><<<1024, 1024>>>(sum);
}

template void add_part<PART>(unsigned long long*);
