// Lowered code calls memrefCopy to copy a strided buffer. Packages of mlir-opt leave its library out.
// A descriptor is a row of 64-bit words: allocation, data, offset, then the sizes, then the strides.
llvm.func @memrefCopy(%width: i64, %source: !llvm.ptr, %target: !llvm.ptr) {
  %rank = llvm.load %source : !llvm.ptr -> i64
  %source_field = llvm.getelementptr %source[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %target_field = llvm.getelementptr %target[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %from = llvm.load %source_field : !llvm.ptr -> !llvm.ptr
  %to = llvm.load %target_field : !llvm.ptr -> !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  llvm.br ^count(%zero, %one : i64, i64)
^count(%axis: i64, %total: i64):
  %has_axis = llvm.icmp "slt" %axis, %rank : i64
  llvm.cond_br %has_axis, ^multiply, ^next(%zero : i64)
^multiply:
  %size = llvm.call @tfviz_size_or_stride(%from, %axis) : (!llvm.ptr, i64) -> i64
  %product = llvm.mul %total, %size : i64
  %next_axis = llvm.add %axis, %one : i64
  llvm.br ^count(%next_axis, %product : i64, i64)
^next(%element: i64):
  %has_element = llvm.icmp "slt" %element, %total : i64
  llvm.cond_br %has_element, ^copy, ^done
^copy:
  %read = llvm.call @tfviz_address(%from, %rank, %element, %width) : (!llvm.ptr, i64, i64, i64) -> !llvm.ptr
  %written = llvm.call @tfviz_address(%to, %rank, %element, %width) : (!llvm.ptr, i64, i64, i64) -> !llvm.ptr
  "llvm.intr.memcpy"(%written, %read, %width) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %next_element = llvm.add %element, %one : i64
  llvm.br ^next(%next_element : i64)
^done:
  llvm.return
}

llvm.func @tfviz_size_or_stride(%descriptor: !llvm.ptr, %index: i64) -> i64 {
  %sizes = llvm.getelementptr %descriptor[3] : (!llvm.ptr) -> !llvm.ptr, i64
  %field = llvm.getelementptr %sizes[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %word = llvm.load %field : !llvm.ptr -> i64
  llvm.return %word : i64
}

// Elements are numbered with the first axis running fastest.
llvm.func @tfviz_address(%descriptor: !llvm.ptr, %rank: i64, %element: i64, %width: i64) -> !llvm.ptr {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %offset_field = llvm.getelementptr %descriptor[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %first = llvm.load %offset_field : !llvm.ptr -> i64
  llvm.br ^next(%zero, %element, %first : i64, i64, i64)
^next(%axis: i64, %rest: i64, %offset: i64):
  %has_axis = llvm.icmp "slt" %axis, %rank : i64
  llvm.cond_br %has_axis, ^step, ^done
^step:
  %stride_index = llvm.add %rank, %axis : i64
  %size = llvm.call @tfviz_size_or_stride(%descriptor, %axis) : (!llvm.ptr, i64) -> i64
  %stride = llvm.call @tfviz_size_or_stride(%descriptor, %stride_index) : (!llvm.ptr, i64) -> i64
  %position = llvm.srem %rest, %size : i64
  %higher = llvm.sdiv %rest, %size : i64
  %distance = llvm.mul %position, %stride : i64
  %moved = llvm.add %offset, %distance : i64
  %next_axis = llvm.add %axis, %one : i64
  llvm.br ^next(%next_axis, %higher, %moved : i64, i64, i64)
^done:
  %data_field = llvm.getelementptr %descriptor[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %data = llvm.load %data_field : !llvm.ptr -> !llvm.ptr
  %bytes = llvm.mul %offset, %width : i64
  %address = llvm.getelementptr %data[%bytes] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.return %address : !llvm.ptr
}
