	.text
	.globl	__tvm_ffi_dense_a76b452f2445
	.p2align	4
	.type	__tvm_ffi_dense_a76b452f2445,@function
__tvm_ffi_dense_a76b452f2445:
	pushq	%rbx
	cmpl	$3, %edx
	jne	.LBB0_58
	testq	%rsi, %rsi
	je	.LBB0_59
	movl	(%rsi), %eax
	cmpl	$63, %eax
	jle	.LBB0_7
	cmpl	$70, %eax
	jne	.LBB0_9
	movq	8(%rsi), %rax
	addq	$24, %rax
	movl	16(%rsi), %ecx
	cmpl	$63, %ecx
	jg	.LBB0_10
.LBB0_5:
	cmpl	$7, %ecx
	ja	.LBB0_55
	movl	$145, %edx
	btl	%ecx, %edx
	jb	.LBB0_14
	jmp	.LBB0_55
.LBB0_7:
	cmpl	$7, %eax
	ja	.LBB0_54
	movl	$145, %ecx
	btl	%eax, %ecx
	jae	.LBB0_54
.LBB0_9:
	movq	8(%rsi), %rax
	movl	16(%rsi), %ecx
	cmpl	$63, %ecx
	jle	.LBB0_5
.LBB0_10:
	cmpl	$70, %ecx
	jne	.LBB0_14
	movq	24(%rsi), %rcx
	addq	$24, %rcx
	movl	32(%rsi), %edx
	cmpl	$63, %edx
	jg	.LBB0_15
.LBB0_12:
	cmpl	$7, %edx
	ja	.LBB0_56
	movl	$145, %edi
	btl	%edx, %edi
	jb	.LBB0_17
	jmp	.LBB0_56
.LBB0_14:
	movq	24(%rsi), %rcx
	movl	32(%rsi), %edx
	cmpl	$63, %edx
	jle	.LBB0_12
.LBB0_15:
	cmpl	$70, %edx
	jne	.LBB0_17
	movq	40(%rsi), %r8
	addq	$24, %r8
	jmp	.LBB0_18
.LBB0_17:
	movq	40(%rsi), %r8
.LBB0_18:
	testq	%rax, %rax
	je	.LBB0_54
	cmpl	$1, 16(%rax)
	jne	.LBB0_60
	cmpw	$1, 22(%rax)
	jne	.LBB0_61
	cmpb	$32, 21(%rax)
	jne	.LBB0_61
	cmpb	$2, 20(%rax)
	jne	.LBB0_61
	cmpl	$1, 8(%rax)
	jne	.LBB0_62
	testq	%rcx, %rcx
	je	.LBB0_55
	cmpl	$1, 16(%rcx)
	jne	.LBB0_63
	cmpw	$1, 22(%rcx)
	jne	.LBB0_64
	cmpb	$32, 21(%rcx)
	jne	.LBB0_64
	cmpb	$2, 20(%rcx)
	jne	.LBB0_64
	cmpl	$1, 8(%rcx)
	jne	.LBB0_65
	testq	%r8, %r8
	je	.LBB0_56
	cmpl	$1, 16(%r8)
	jne	.LBB0_66
	cmpw	$1, 22(%r8)
	jne	.LBB0_67
	cmpb	$32, 21(%r8)
	jne	.LBB0_67
	cmpb	$2, 20(%r8)
	jne	.LBB0_67
	cmpl	$1, 8(%r8)
	jne	.LBB0_68
	movq	24(%rax), %r11
	movq	32(%rax), %rsi
	movl	12(%rax), %edx
	movq	24(%rcx), %r10
	movq	32(%rcx), %rdi
	movq	24(%r8), %r9
	movq	32(%r8), %rbx
	testq	%rsi, %rsi
	je	.LBB0_38
	cmpq	$1, (%rsi)
	jne	.LBB0_69
.LBB0_38:
	movq	(%rax), %rsi
	testq	%rsi, %rsi
	je	.LBB0_70
	testq	%rdi, %rdi
	je	.LBB0_41
	cmpq	$1, (%rdi)
	jne	.LBB0_71
.LBB0_41:
	cmpl	12(%rcx), %edx
	jne	.LBB0_72
	movq	(%rcx), %rdi
	testq	%rdi, %rdi
	je	.LBB0_73
	testq	%rbx, %rbx
	je	.LBB0_45
	cmpq	$1, (%rbx)
	jne	.LBB0_74
.LBB0_45:
	cmpl	12(%r8), %edx
	jne	.LBB0_76
	movq	(%r8), %rdx
	testq	%rdx, %rdx
	je	.LBB0_77
	cmpq	$6, (%r11)
	jne	.LBB0_81
	cmpq	$0, 40(%rax)
	jne	.LBB0_83
	cmpq	$12, (%r10)
	jne	.LBB0_87
	cmpq	$0, 40(%rcx)
	jne	.LBB0_88
	cmpq	$8, (%r9)
	jne	.LBB0_90
	cmpq	$0, 40(%r8)
	jne	.LBB0_91
	callq	dense_a76b452f2445_compute_
	xorl	%eax, %eax
	popq	%rbx
	retq
.LBB0_54:
	leaq	.L.str.11(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.8(%rip), %rdx
	leaq	.L.str.9(%rip), %rcx
	jmp	.LBB0_57
.LBB0_55:
	leaq	.L.str.11(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.8(%rip), %rdx
	leaq	.L.str.12(%rip), %rcx
	jmp	.LBB0_57
.LBB0_56:
	leaq	.L.str.11(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.8(%rip), %rdx
	leaq	.L.str.13(%rip), %rcx
.LBB0_57:
	leaq	.L.str.4(%rip), %r8
	leaq	.L.str.5(%rip), %r9
	jmp	.LBB0_79
.LBB0_58:
	leaq	.L.str.6(%rip), %rax
	leaq	.L.str.5(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.1(%rip), %rdx
	leaq	.L.str.2(%rip), %rcx
	leaq	.L.str.3(%rip), %r8
	jmp	.LBB0_78
.LBB0_59:
	subq	$16, %rsp
	xorps	%xmm0, %xmm0
	movups	%xmm0, (%rsp)
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.7(%rip), %rdx
	leaq	.L.str.4(%rip), %rcx
	leaq	.L.str.5(%rip), %r8
	leaq	.L.str.6(%rip), %r9
	movl	$4, %esi
	jmp	.LBB0_80
.LBB0_60:
	leaq	.L.str.12(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.16(%rip), %rcx
	leaq	.L.str.17(%rip), %r8
	jmp	.LBB0_82
.LBB0_61:
	leaq	.L.str.19(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.16(%rip), %rcx
	leaq	.L.str.18(%rip), %r8
	jmp	.LBB0_82
.LBB0_62:
	leaq	.L.str.21(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.16(%rip), %rcx
	leaq	.L.str.20(%rip), %r8
	jmp	.LBB0_82
.LBB0_63:
	leaq	.L.str.12(%rip), %r9
	leaq	.L.str.10(%rip), %rax
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.22(%rip), %rcx
	leaq	.L.str.17(%rip), %r8
	jmp	.LBB0_84
.LBB0_64:
	leaq	.L.str.19(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.22(%rip), %rcx
	leaq	.L.str.18(%rip), %r8
	leaq	.L.str.12(%rip), %r9
	jmp	.LBB0_94
.LBB0_65:
	leaq	.L.str.21(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.22(%rip), %rcx
	leaq	.L.str.20(%rip), %r8
	leaq	.L.str.12(%rip), %r9
	jmp	.LBB0_94
.LBB0_66:
	leaq	.L.str.12(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.23(%rip), %rcx
	leaq	.L.str.17(%rip), %r8
	jmp	.LBB0_93
.LBB0_67:
	leaq	.L.str.19(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.23(%rip), %rcx
	leaq	.L.str.18(%rip), %r8
	jmp	.LBB0_93
.LBB0_68:
	leaq	.L.str.21(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.23(%rip), %rcx
	leaq	.L.str.20(%rip), %r8
	jmp	.LBB0_93
.LBB0_69:
	leaq	.L.str.25(%rip), %rax
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.16(%rip), %rcx
	leaq	.L.str.24(%rip), %r8
	leaq	.L.str.9(%rip), %r9
	jmp	.LBB0_75
.LBB0_70:
	leaq	.L.str.27(%rip), %rax
	leaq	.L.str.5(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.16(%rip), %rdx
	leaq	.L.str.26(%rip), %rcx
	leaq	.L.str.9(%rip), %r8
	jmp	.LBB0_78
.LBB0_71:
	leaq	.L.str.25(%rip), %rax
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.22(%rip), %rcx
	leaq	.L.str.24(%rip), %r8
	leaq	.L.str.12(%rip), %r9
	jmp	.LBB0_75
.LBB0_72:
	leaq	.L.str.31(%rip), %rax
	leaq	.L.str.30(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.28(%rip), %rcx
	jmp	.LBB0_89
.LBB0_73:
	leaq	.L.str.27(%rip), %rax
	leaq	.L.str.5(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.22(%rip), %rdx
	leaq	.L.str.26(%rip), %rcx
	leaq	.L.str.12(%rip), %r8
	jmp	.LBB0_78
.LBB0_74:
	leaq	.L.str.25(%rip), %rax
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.23(%rip), %rcx
	leaq	.L.str.24(%rip), %r8
	leaq	.L.str.13(%rip), %r9
.LBB0_75:
	movl	$7, %esi
	pushq	$0
	jmp	.LBB0_85
.LBB0_76:
	leaq	.L.str.31(%rip), %rax
	leaq	.L.str.30(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.15(%rip), %rdx
	leaq	.L.str.32(%rip), %rcx
	jmp	.LBB0_92
.LBB0_77:
	leaq	.L.str.27(%rip), %rax
	leaq	.L.str.5(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.23(%rip), %rdx
	leaq	.L.str.26(%rip), %rcx
	leaq	.L.str.13(%rip), %r8
.LBB0_78:
	leaq	.L.str.4(%rip), %r9
.LBB0_79:
	movl	$6, %esi
	pushq	%rax
	pushq	%r10
.LBB0_80:
	callq	__tvm_set_raised_6
	addq	$16, %rsp
	movl	$-1, %eax
	popq	%rbx
	retq
.LBB0_81:
	leaq	.L.str.35(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.33(%rip), %rdx
	leaq	.L.str.34(%rip), %rcx
	leaq	.L.str.29(%rip), %r8
.LBB0_82:
	leaq	.L.str.9(%rip), %r9
	jmp	.LBB0_94
.LBB0_83:
	leaq	.L.str.9(%rip), %r9
	leaq	.L.str.10(%rip), %rax
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.33(%rip), %rdx
	leaq	.L.str.36(%rip), %rcx
	leaq	.L.str.29(%rip), %r8
.LBB0_84:
	movl	$8, %esi
	pushq	%r9
.LBB0_85:
	pushq	%rax
	jmp	.LBB0_86
.LBB0_87:
	leaq	.L.str.38(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.33(%rip), %rdx
	leaq	.L.str.37(%rip), %rcx
	jmp	.LBB0_89
.LBB0_88:
	leaq	.L.str.9(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.33(%rip), %rdx
	leaq	.L.str.39(%rip), %rcx
.LBB0_89:
	leaq	.L.str.29(%rip), %r8
	leaq	.L.str.12(%rip), %r9
	jmp	.LBB0_94
.LBB0_90:
	leaq	.L.str.41(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.33(%rip), %rdx
	leaq	.L.str.40(%rip), %rcx
	jmp	.LBB0_92
.LBB0_91:
	leaq	.L.str.9(%rip), %rax
	leaq	.L.str.10(%rip), %r10
	leaq	.L.str.14(%rip), %rdi
	leaq	.L.str.33(%rip), %rdx
	leaq	.L.str.42(%rip), %rcx
.LBB0_92:
	leaq	.L.str.29(%rip), %r8
.LBB0_93:
	leaq	.L.str.13(%rip), %r9
.LBB0_94:
	movl	$8, %esi
	pushq	%rax
	pushq	%r10
.LBB0_86:
	callq	__tvm_set_raised_12
	addq	$16, %rsp
	movl	$-1, %eax
	popq	%rbx
	retq
.Lfunc_end0:
	.size	__tvm_ffi_dense_a76b452f2445, .Lfunc_end0-__tvm_ffi_dense_a76b452f2445
	.p2align	4
	.type	__tvm_set_raised_6,@function
__tvm_set_raised_6:
	subq	$56, %rsp
	movl	%esi, %eax
	movaps	64(%rsp), %xmm0
	movq	%rdx, 8(%rsp)
	movq	%rcx, 16(%rsp)
	movq	%r8, 24(%rsp)
	movq	%r9, 32(%rsp)
	movups	%xmm0, 40(%rsp)
	leaq	8(%rsp), %rsi
	movl	%eax, %edx
	callq	TVMFFIErrorSetRaisedFromCStrParts@PLT
	addq	$56, %rsp
	retq
.Lfunc_end1:
	.size	__tvm_set_raised_6, .Lfunc_end1-__tvm_set_raised_6
	.p2align	4
	.type	__tvm_set_raised_12,@function
__tvm_set_raised_12:
	subq	$104, %rsp
	movl	%esi, %eax
	movaps	112(%rsp), %xmm0
	movq	%rdx, 8(%rsp)
	movq	%rcx, 16(%rsp)
	movq	%r8, 24(%rsp)
	movq	%r9, 32(%rsp)
	leaq	.L.str.4(%rip), %rcx
	movq	%rcx, 40(%rsp)
	leaq	.L.str.5(%rip), %rcx
	movq	%rcx, 48(%rsp)
	movups	%xmm0, 56(%rsp)
	xorps	%xmm0, %xmm0
	movups	%xmm0, 72(%rsp)
	movups	%xmm0, 88(%rsp)
	leaq	8(%rsp), %rsi
	movl	%eax, %edx
	callq	TVMFFIErrorSetRaisedFromCStrParts@PLT
	addq	$104, %rsp
	retq
.Lfunc_end2:
	.size	__tvm_set_raised_12, .Lfunc_end2-__tvm_set_raised_12
	.p2align	4
	.type	dense_a76b452f2445_compute_,@function
dense_a76b452f2445_compute_:
	jmp	part
.Lfunc_end3:
	.size	dense_a76b452f2445_compute_, .Lfunc_end3-dense_a76b452f2445_compute_
	.p2align	4
	.type	part,@function
part:
	movss	(%rsi), %xmm3
	movss	4(%rsi), %xmm1
	movss	8(%rsi), %xmm0
	movss	12(%rsi), %xmm4
	shufps	$0, %xmm3, %xmm3
	movaps	(%rdi), %xmm5
	movaps	16(%rdi), %xmm6
	movaps	32(%rdi), %xmm2
	mulps	%xmm5, %xmm3
	xorps	%xmm7, %xmm7
	addps	%xmm7, %xmm3
	shufps	$0, %xmm4, %xmm4
	mulps	%xmm5, %xmm4
	addps	%xmm7, %xmm4
	shufps	$0, %xmm1, %xmm1
	mulps	%xmm6, %xmm1
	addps	%xmm3, %xmm1
	movss	16(%rsi), %xmm3
	shufps	$0, %xmm3, %xmm3
	mulps	%xmm6, %xmm3
	addps	%xmm4, %xmm3
	shufps	$0, %xmm0, %xmm0
	mulps	%xmm2, %xmm0
	addps	%xmm1, %xmm0
	movss	20(%rsi), %xmm1
	shufps	$0, %xmm1, %xmm1
	mulps	%xmm2, %xmm1
	addps	%xmm3, %xmm1
	movaps	%xmm0, (%rdx)
	movaps	%xmm1, 16(%rdx)
	retq
.Lfunc_end4:
	.size	part, .Lfunc_end4-part
	.section	.text.tvm.fp16.conv,"ax",@progbits
	.weak	__truncsfhf2
	.p2align	4
	.type	__truncsfhf2,@function
__truncsfhf2:
	movd	%xmm0, %eax
	movl	%eax, %edx
	andl	$2147483647, %edx
	leal	-947912704(%rdx), %ecx
	leal	-1199570944(%rdx), %esi
	cmpl	%esi, %ecx
	jae	.LBB5_5
	movl	%eax, %edx
	shrl	$13, %edx
	movl	%eax, %esi
	andl	$8191, %esi
	cmpl	$4097, %esi
	jb	.LBB5_3
	addl	$-114687, %edx
	movl	%edx, %ecx
	jmp	.LBB5_13
.LBB5_5:
	cmpl	$2139095041, %edx
	jb	.LBB5_7
	movl	%eax, %ecx
	shrl	$13, %ecx
	andl	$511, %ecx
	orl	$32256, %ecx
	jmp	.LBB5_13
.LBB5_3:
	leal	-114688(%rdx), %ecx
	cmpl	$4096, %esi
	jne	.LBB5_13
	andl	$1, %edx
	addl	%edx, %ecx
	jmp	.LBB5_13
.LBB5_7:
	movl	$31744, %ecx
	cmpl	$1199570943, %edx
	ja	.LBB5_13
	xorl	%ecx, %ecx
	cmpl	$754974720, %edx
	jb	.LBB5_13
	shrl	$23, %edx
	movl	%eax, %esi
	andl	$8388607, %esi
	orl	$8388608, %esi
	leal	-81(%rdx), %ecx
	movl	%esi, %edi
	shll	%cl, %edi
	xorl	%r8d, %r8d
	testl	%edi, %edi
	setne	%r8b
	movb	$113, %cl
	subb	%dl, %cl
	shrl	%cl, %esi
	movl	%esi, %ecx
	shrl	$13, %ecx
	andl	$8191, %esi
	orl	%r8d, %esi
	cmpl	$4097, %esi
	jb	.LBB5_11
	incl	%ecx
	jmp	.LBB5_13
.LBB5_11:
	cmpl	$4096, %esi
	jne	.LBB5_13
	movl	%ecx, %edx
	andl	$1, %edx
	addl	%edx, %ecx
.LBB5_13:
	shrl	$16, %eax
	andl	$32768, %eax
	orl	%ecx, %eax
	pinsrw	$0, %eax, %xmm0
	retq
.Lfunc_end5:
	.size	__truncsfhf2, .Lfunc_end5-__truncsfhf2
	.weak	__extendhfsf2
	.p2align	4
	.type	__extendhfsf2,@function
__extendhfsf2:
	pextrw	$0, %xmm0, %eax
	movl	%eax, %edx
	andl	$32767, %edx
	leal	-1024(%rdx), %ecx
	movzwl	%cx, %ecx
	cmpl	$30719, %ecx
	ja	.LBB6_2
	shll	$13, %edx
	addl	$939524096, %edx
	jmp	.LBB6_7
.LBB6_2:
	cmpl	$31744, %edx
	jb	.LBB6_4
	shll	$13, %edx
	orl	$2139095040, %edx
	jmp	.LBB6_7
.LBB6_4:
	testl	%edx, %edx
	je	.LBB6_5
	movl	%edx, %ecx
	shrl	$8, %ecx
	xorl	%esi, %esi
	cmpl	$256, %edx
	setb	%sil
	cmovbl	%edx, %ecx
	leal	24(,%rsi,8), %edi
	movl	%ecx, %r8d
	shrl	$4, %r8d
	cmpl	$16, %ecx
	leal	20(,%rsi,8), %esi
	cmovbl	%ecx, %r8d
	cmovbl	%edi, %esi
	movl	%r8d, %ecx
	shrl	$2, %ecx
	leal	-2(%rsi), %edi
	cmpl	$4, %r8d
	cmovbl	%r8d, %ecx
	cmovbl	%esi, %edi
	movl	%ecx, %esi
	negl	%esi
	cmpl	$2, %ecx
	movl	$-2, %r8d
	cmovbl	%esi, %r8d
	addl	%edi, %r8d
	leal	-8(%r8), %ecx
	shll	%cl, %edx
	xorl	$8388608, %edx
	shll	$23, %r8d
	movl	$1124073472, %ecx
	subl	%r8d, %ecx
	orl	%edx, %ecx
	movl	%ecx, %edx
	jmp	.LBB6_7
.LBB6_5:
	xorl	%edx, %edx
.LBB6_7:
	andl	$32768, %eax
	shll	$16, %eax
	orl	%edx, %eax
	movd	%eax, %xmm0
	retq
.Lfunc_end6:
	.size	__extendhfsf2, .Lfunc_end6-__extendhfsf2
	.type	.L.str,@object
	.section	.rodata,"a",@progbits
.L.str:
	.asciz	"TypeError"
	.size	.L.str, 10
	.type	.L.str.1,@object
.L.str.1:
	.asciz	"Expected "
	.size	.L.str.1, 10
	.type	.L.str.2,@object
.L.str.2:
	.asciz	"3"
	.size	.L.str.2, 2
	.type	.L.str.3,@object
.L.str.3:
	.asciz	" arguments"
	.size	.L.str.3, 11
	.type	.L.str.4,@object
.L.str.4:
	.asciz	" when calling:\n  `"
	.size	.L.str.4, 19
	.type	.L.str.5,@object
.L.str.5:
	.asciz	"dense_a76b452f2445(argument0: Tensor([T.int64(6)], float32), argument1: Tensor([T.int64(12)], float32), argument2: Tensor([T.int64(8)], float32))"
	.size	.L.str.5, 146
	.type	.L.str.6,@object
.L.str.6:
	.asciz	"`"
	.size	.L.str.6, 2
	.type	.L.str.7,@object
.L.str.7:
	.asciz	"args pointer is NULL"
	.size	.L.str.7, 21
	.type	.L.str.8,@object
.L.str.8:
	.asciz	"Mismatched type on argument #"
	.size	.L.str.8, 30
	.type	.L.str.9,@object
.L.str.9:
	.asciz	"0"
	.size	.L.str.9, 2
	.type	.L.str.10,@object
.L.str.10:
	.asciz	"`,\n  expected "
	.size	.L.str.10, 15
	.type	.L.str.11,@object
.L.str.11:
	.asciz	"Tensor"
	.size	.L.str.11, 7
	.type	.L.str.12,@object
.L.str.12:
	.asciz	"1"
	.size	.L.str.12, 2
	.type	.L.str.13,@object
.L.str.13:
	.asciz	"2"
	.size	.L.str.13, 2
	.type	.L.str.14,@object
.L.str.14:
	.asciz	"ValueError"
	.size	.L.str.14, 11
	.type	.L.str.15,@object
.L.str.15:
	.asciz	"Mismatched "
	.size	.L.str.15, 12
	.type	.L.str.16,@object
.L.str.16:
	.asciz	"argument0"
	.size	.L.str.16, 10
	.type	.L.str.17,@object
.L.str.17:
	.asciz	".ndim on argument #"
	.size	.L.str.17, 20
	.type	.L.str.18,@object
.L.str.18:
	.asciz	".dtype on argument #"
	.size	.L.str.18, 21
	.type	.L.str.19,@object
.L.str.19:
	.asciz	"float32"
	.size	.L.str.19, 8
	.type	.L.str.20,@object
.L.str.20:
	.asciz	".device_type on argument #"
	.size	.L.str.20, 27
	.type	.L.str.21,@object
.L.str.21:
	.asciz	"cpu"
	.size	.L.str.21, 4
	.type	.L.str.22,@object
.L.str.22:
	.asciz	"argument1"
	.size	.L.str.22, 10
	.type	.L.str.23,@object
.L.str.23:
	.asciz	"argument2"
	.size	.L.str.23, 10
	.type	.L.str.24,@object
.L.str.24:
	.asciz	".strides on argument #"
	.size	.L.str.24, 23
	.type	.L.str.25,@object
.L.str.25:
	.asciz	"`,\n  expected to be compact array"
	.size	.L.str.25, 34
	.type	.L.str.26,@object
.L.str.26:
	.asciz	" data pointer is NULL on argument #"
	.size	.L.str.26, 36
	.type	.L.str.27,@object
.L.str.27:
	.asciz	"`,\n  expected non-NULL data pointer"
	.size	.L.str.27, 36
	.type	.L.str.28,@object
.L.str.28:
	.asciz	"argument1.device_id"
	.size	.L.str.28, 20
	.type	.L.str.29,@object
.L.str.29:
	.asciz	" on argument #"
	.size	.L.str.29, 15
	.type	.L.str.30,@object
.L.str.30:
	.asciz	"`,\n  expected to match "
	.size	.L.str.30, 24
	.type	.L.str.31,@object
.L.str.31:
	.asciz	"argument0.device_id"
	.size	.L.str.31, 20
	.type	.L.str.32,@object
.L.str.32:
	.asciz	"argument2.device_id"
	.size	.L.str.32, 20
	.type	.L.str.33,@object
.L.str.33:
	.asciz	"Invalid "
	.size	.L.str.33, 9
	.type	.L.str.34,@object
.L.str.34:
	.asciz	"argument0.shape[0]"
	.size	.L.str.34, 19
	.type	.L.str.35,@object
.L.str.35:
	.asciz	"6"
	.size	.L.str.35, 2
	.type	.L.str.36,@object
.L.str.36:
	.asciz	"argument0.byte_offset"
	.size	.L.str.36, 22
	.type	.L.str.37,@object
.L.str.37:
	.asciz	"argument1.shape[0]"
	.size	.L.str.37, 19
	.type	.L.str.38,@object
.L.str.38:
	.asciz	"12"
	.size	.L.str.38, 3
	.type	.L.str.39,@object
.L.str.39:
	.asciz	"argument1.byte_offset"
	.size	.L.str.39, 22
	.type	.L.str.40,@object
.L.str.40:
	.asciz	"argument2.shape[0]"
	.size	.L.str.40, 19
	.type	.L.str.41,@object
.L.str.41:
	.asciz	"8"
	.size	.L.str.41, 2
	.type	.L.str.42,@object
.L.str.42:
	.asciz	"argument2.byte_offset"
	.size	.L.str.42, 22
	.section	".note.GNU-stack","",@progbits
