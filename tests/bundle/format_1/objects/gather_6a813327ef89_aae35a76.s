	.text
	.globl	__tvm_ffi_gather_6a813327ef89_aae35a76
	.p2align	4
	.type	__tvm_ffi_gather_6a813327ef89_aae35a76,@function
__tvm_ffi_gather_6a813327ef89_aae35a76:
	pushq	%rax
	xorl	%eax, %eax
	cmpl	$70, 16(%rsi)
	movq	8(%rsi), %rdx
	movq	24(%rsi), %rcx
	movl	$24, %edi
	movl	$0, %r8d
	cmoveq	%rdi, %r8
	cmpl	$70, 32(%rsi)
	movq	40(%rsi), %r9
	movl	$0, %r10d
	cmoveq	%rdi, %r10
	cmpl	$70, 48(%rsi)
	cmoveq	%rdi, %rax
	movq	56(%rsi), %r11
	movq	(%rcx,%r8), %rdi
	movq	(%r9,%r10), %rsi
	movq	(%r11,%rax), %rcx
	callq	gather_6a813327ef89_aae35a76_compute_
	xorl	%eax, %eax
	popq	%rcx
	retq
.Lfunc_end0:
	.size	__tvm_ffi_gather_6a813327ef89_aae35a76, .Lfunc_end0-__tvm_ffi_gather_6a813327ef89_aae35a76
	.p2align	4
	.type	gather_6a813327ef89_aae35a76_compute_,@function
gather_6a813327ef89_aae35a76_compute_:
	testq	%rdx, %rdx
	jle	.LBB1_3
	xorl	%eax, %eax
	movl	$4, %r8d
	.p2align	4
.LBB1_2:
	movq	(%rsi,%rax,8), %r9
	cmpq	$-4, %r9
	movq	$-5, %r10
	cmovgeq	%r9, %r10
	addq	$5, %r10
	testq	%r9, %r9
	cmovnsq	%r9, %r10
	cmpq	$4, %r10
	cmovgeq	%r8, %r10
	leaq	(%r10,%r10,2), %r9
	movl	8(%rdi,%r9,4), %r10d
	movl	%r10d, 8(%rcx)
	movq	(%rdi,%r9,4), %r9
	movq	%r9, (%rcx)
	incq	%rax
	addq	$12, %rcx
	cmpq	%rax, %rdx
	jne	.LBB1_2
.LBB1_3:
	retq
.Lfunc_end1:
	.size	gather_6a813327ef89_aae35a76_compute_, .Lfunc_end1-gather_6a813327ef89_aae35a76_compute_
	.weak	__tvm_ffi_main
	.p2align	4
	.type	__tvm_ffi_main,@function
__tvm_ffi_main:
	pushq	%rax
	xorl	%eax, %eax
	cmpl	$70, 16(%rsi)
	movq	8(%rsi), %rdx
	movq	24(%rsi), %rcx
	movl	$24, %edi
	movl	$0, %r8d
	cmoveq	%rdi, %r8
	cmpl	$70, 32(%rsi)
	movq	40(%rsi), %r9
	movl	$0, %r10d
	cmoveq	%rdi, %r10
	cmpl	$70, 48(%rsi)
	cmoveq	%rdi, %rax
	movq	56(%rsi), %r11
	movq	(%rcx,%r8), %rdi
	movq	(%r9,%r10), %rsi
	movq	(%r11,%rax), %rcx
	callq	gather_6a813327ef89_aae35a76_compute_
	xorl	%eax, %eax
	popq	%rcx
	retq
.Lfunc_end2:
	.size	__tvm_ffi_main, .Lfunc_end2-__tvm_ffi_main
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
	jae	.LBB3_5
	movl	%eax, %edx
	shrl	$13, %edx
	movl	%eax, %esi
	andl	$8191, %esi
	cmpl	$4097, %esi
	jb	.LBB3_3
	addl	$-114687, %edx
	movl	%edx, %ecx
	jmp	.LBB3_13
.LBB3_5:
	cmpl	$2139095041, %edx
	jb	.LBB3_7
	movl	%eax, %ecx
	shrl	$13, %ecx
	andl	$511, %ecx
	orl	$32256, %ecx
	jmp	.LBB3_13
.LBB3_3:
	leal	-114688(%rdx), %ecx
	cmpl	$4096, %esi
	jne	.LBB3_13
	andl	$1, %edx
	addl	%edx, %ecx
	jmp	.LBB3_13
.LBB3_7:
	movl	$31744, %ecx
	cmpl	$1199570943, %edx
	ja	.LBB3_13
	xorl	%ecx, %ecx
	cmpl	$754974720, %edx
	jb	.LBB3_13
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
	jb	.LBB3_11
	incl	%ecx
	jmp	.LBB3_13
.LBB3_11:
	cmpl	$4096, %esi
	jne	.LBB3_13
	movl	%ecx, %edx
	andl	$1, %edx
	addl	%edx, %ecx
.LBB3_13:
	shrl	$16, %eax
	andl	$32768, %eax
	orl	%ecx, %eax
	pinsrw	$0, %eax, %xmm0
	retq
.Lfunc_end3:
	.size	__truncsfhf2, .Lfunc_end3-__truncsfhf2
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
	ja	.LBB4_2
	shll	$13, %edx
	addl	$939524096, %edx
	jmp	.LBB4_7
.LBB4_2:
	cmpl	$31744, %edx
	jb	.LBB4_4
	shll	$13, %edx
	orl	$2139095040, %edx
	jmp	.LBB4_7
.LBB4_4:
	testl	%edx, %edx
	je	.LBB4_5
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
	jmp	.LBB4_7
.LBB4_5:
	xorl	%edx, %edx
.LBB4_7:
	andl	$32768, %eax
	shll	$16, %eax
	orl	%edx, %eax
	movd	%eax, %xmm0
	retq
.Lfunc_end4:
	.size	__extendhfsf2, .Lfunc_end4-__extendhfsf2
	.section	".note.GNU-stack","",@progbits
