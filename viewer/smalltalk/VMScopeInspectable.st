VMScopeInspectable comment: 'An inspector shows an object''s variables, but the levels below a profile are too many to make in advance. So I fill in mine when I am first inspected or explored. Each dialect''s tools send one of the messages here before they look.'!

!VMScopeInspectable methodsFor: 'inspecting'!
inspect
	self unfold.
	^ super inspect
!
inspectorClass
	"The inspectors of Squeak and Cuis."

	self unfold.
	^ super inspectorClass
!
explorerContents
	"Squeak's explorer."

	self unfold.
	^ super explorerContents
!
customizeExplorerContents
	"Cuis's explorer."

	self unfold.
	^ super customizeExplorerContents
!
inspectorNodes
	"Pharo's inspector."

	self unfold.
	^ super inspectorNodes
!
unfold
	self subclassResponsibility
! !

